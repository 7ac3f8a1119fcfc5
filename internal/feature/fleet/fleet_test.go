package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

func TestSelect(t *testing.T) {
	const arn = "arn:aws:eks:eu-west-1:1:cluster/prod"
	names := []string{"prod-us", "prod-eu", "edge-1", "edge-10", "odd[1]", arn}
	for patterns, want := range map[string]string{
		"prod-*,edge-1":  "edge-1 prod-eu prod-us",
		"prod-eu,prod-*": "prod-eu prod-us",
		"edge-?":         "edge-1",
		"*prod":          arn,
		"odd[1]":         "odd[1]",
		"prod-*,stage-*": `"stage-*" matches none of`,
		"prod-eu,":       `"" matches none of`,
		"prod-[":         "not a valid pattern",
	} {
		selected, err := Select(strings.Split(patterns, ","), names)
		if got := strings.Join(selected, " "); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %q, %v; want %s", patterns, got, err, want)
		}
	}
}

func runOf(t *testing.T, scenario string) *evidence.Run {
	all := recorded.Scenarios()
	return all[slices.IndexFunc(all, func(r recorded.Recording) bool { return r.Name == scenario })].Run(t)
}

func TestSumPutsTheWorstFirstAndSaysASharedCauseOnce(t *testing.T) {
	clusters := []Cluster{Judge("broken", nil, errors.New("no such user")).Cluster}
	for context, scenario := range map[string]string{"a": "healthy", "b": "slow-webhook", "c": "slow-webhook", "d": "closed-port", "e": "slow-etcd"} {
		clusters = append(clusters, Judge(context, runOf(t, scenario), nil).Cluster)
	}
	report := Sum(clusters)
	var order []string
	for _, cluster := range report.Clusters {
		order = append(order, cluster.Context)
	}
	if got := strings.Join(order, " "); got != "d broken b c e a" || report.Status != diagnose.Fail {
		t.Errorf("status %s, order %s", report.Status, got)
	}
	if shared := report.Shared; len(shared) != 1 || shared[0].ID != "webhook-slow" || !slices.Equal(shared[0].Contexts, []string{"b", "c"}) {
		t.Errorf("shared: %+v", shared)
	}
	if want := "[network]; of 6 contexts, 1 failing, 1 not examined, 3 slow"; !strings.HasPrefix(report.Summary, "d: ") || !strings.HasSuffix(report.Summary, want) {
		t.Errorf("summary: %s", report.Summary)
	}
}

// crowd counts runs, each of which takes a second.
type crowd struct{ now, most, alone atomic.Int64 }

func (c *crowd) members(n int, together, alone *evidence.Run) (members []Member) {
	gather := func(_ context.Context, turn Turn) (*evidence.Run, error) {
		now := c.now.Add(1)
		defer c.now.Add(-1)
		c.most.Store(max(c.most.Load(), now))
		time.Sleep(time.Second)
		if turn.Alone && now == 1 {
			c.alone.Add(1)
			return alone, nil
		}
		return together, nil
	}
	for i := range n {
		members = append(members, Member{Context: fmt.Sprint(i), Gather: gather})
	}
	return members
}

func TestOnlyDelaysThatMayBeOursAreTimedAgain(t *testing.T) {
	for _, c := range []struct {
		together, alone string
		again           int64
		want            diagnose.Status
	}{
		{"healthy", "healthy", 0, diagnose.OK},
		{"slow-webhook", "healthy", 0, diagnose.Slow},
		{"slow-link", "healthy", 10, diagnose.OK},
		{"plugin-slow", "healthy", 10, diagnose.OK},
		{"throttled", "healthy", 10, diagnose.OK},
		{"apiserver-freezes-in-mid-run", "healthy", 10, diagnose.OK},
		{"silent-port", "healthy", 0, diagnose.Fail},
		{"distant", "distant", enoughConfirmed, diagnose.Warn},
	} {
		together, alone := runOf(t, c.together), runOf(t, c.alone)
		synctest.Test(t, func(t *testing.T) {
			const parallel = 4
			var runs crowd
			for _, result := range Examine(t.Context(), runs.members(10, together, alone), parallel, func(string) {}) {
				if result.Status() != c.want {
					t.Errorf("%+v: context %s is %s", c, result.Context, result.Status())
				}
			}
			if runs.alone.Load() != c.again || runs.most.Load() != parallel {
				t.Errorf("%+v: %d ran alone, and %d at once", c, runs.alone.Load(), runs.most.Load())
			}
		})
	}
}

func TestAPluginThatHangsHoldsUpNoOther(t *testing.T) {
	healthy := runOf(t, "healthy")
	synctest.Test(t, func(t *testing.T) {
		const hanging, deadline = 8, time.Minute
		began, members := time.Now(), []Member{}
		for i := range hanging + 1 {
			members = append(members, Member{Context: fmt.Sprint(i), RunsPlugin: true, Gather: func(context.Context, Turn) (*evidence.Run, error) {
				if waited := time.Since(began); waited >= deadline/2 {
					t.Errorf("context %d waited %s", i, waited)
				}
				time.Sleep(deadline)
				return healthy, nil
			}})
		}
		Examine(t.Context(), members, len(members), func(string) {})
	})
}
