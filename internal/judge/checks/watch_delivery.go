package checks

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/controllers"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// watchBlocked judges the second try at a watch, which is made only when the first brought nothing.
func watchBlocked(in Input) []Finding {
	if len(in.Watches) < 2 {
		return nil
	}
	w := in.Watches[1]
	answer, watch := w.Exchange, "a watch of "+w.Of.Resource
	// The apiserver sends no Server header.
	proxy := cmp.Or(strings.Split(cmp.Or(answer.ServerHeader, in.First.ServerHeader), "/")[0], "a proxy")
	f := Finding{
		Stage: stage.Watch, Status: finding.Fail, Culprit: strings.TrimPrefix(proxy, "a "), Impact: finding.BlocksOthers,
		Evidence: []string{"a list of the same took " + text.Duration(w.Baseline) + "; clients that watch through this address may hang"},
		Next:     next(command.Kubectl(w.Of.Namespace, "get %s --watch-only --request-timeout=5s -v=6", typeOfCached(w.Of)), showKubeconfig),
		Causes:   func(other Finding) bool { return other.ID == watchSlowID },
	}
	switch {
	case answer.Code == http.StatusTooManyRequests || answer.Withheld && answer.Code == 0 || in.IsBounce(answer):
		return nil
	case w.Buffered():
		f.Summary = proxy + " buffers watches: nothing of " + watch + " arrives until the server ends it"
		if w.Of.Name == "" {
			f.Summary = proxy + " buffers watches: " + watch + " does not open while the server has no event to send"
		}
		f.Evidence = append(f.Evidence, "turn off response buffering for the API there; in nginx that is proxy_buffering off")
		return one(f)
	case w.Delivered > 0 && w.Delivered-w.Baseline < in.SlowAfter:
		return nil
	case w.Delivered > 0:
		f.Status, f.Impact, f.Took = finding.Slow, finding.SlowsOthers, w.Delivered
		f.Summary = watch + " takes " + text.Duration(w.Delivered) + " to begin"
	case answer.Code >= http.StatusMultipleChoices:
		f.Summary = fmt.Sprintf("%s gets %d: %s", watch, answer.Code, wording.Excerpt(answer.Message))
	case answer.Code != 0:
		f.Summary = watch + " opens, and delivers no event for " + w.Of.Name + ", which exists"
	case answer.Pending:
		f.Summary = watch + " does not open in " + text.Duration(answer.Elapsed)
	default:
		f.Summary = watch + " is cut off: " + wording.Excerpt(answer.Message)
	}
	if refusedByProxy := answer.Code >= http.StatusMultipleChoices && !answer.FromAPIServer; refusedByProxy {
		f.Summary = proxy + " refuses watches: " + f.Summary
		return one(f)
	}
	f.Culprit = "watches"
	f.Follows = []stage.ID{stage.Network, stage.Authn, stage.FlowControl, stage.Authz, stage.Audit, stage.Etcd, stage.Encryption}
	f.Evidence = append(f.Evidence, "try it directly against an apiserver: if it works there, a proxy on the way is at fault")
	return one(f)
}

func typeOfCached(of evidence.CachedObject) string {
	return evidence.Access{Group: of.Group, Resource: of.Resource}.Target()
}

func watchCacheStale(in Input) []Finding {
	stale := facts.Where(in.Caches, func(c evidence.Cache) bool { return c.State != "" })
	if len(stale) == 0 {
		return nil
	}
	// A restore also leaves other caches with the wrong objects.
	c := stale[max(slices.IndexFunc(stale, func(c evidence.Cache) bool { return c.State == evidence.CacheAhead }), 0)]
	cache, object := "the watch cache of "+c.Of.Resource, c.Of.Resource+"/"+c.Of.Name
	f := Finding{
		Stage: stage.Watch, Status: finding.Fail, Culprit: "watch cache", Place: -1, Next: next(serverLog("cacher"), etcdStatus),
		Explains: facts.Purposes(in.All(evidence.ProbeList)...),
		Causes: func(other Finding) bool {
			return slices.Contains([]string{controllers.Idle, controllers.Behind, controllers.LeaseLapsed, watchSlowID}, other.ID)
		},
	}
	switch c.State {
	case evidence.CacheAhead:
		f.Summary = cache + " is ahead of etcd, as after a restore: controllers see objects that are gone, and miss new writes"
		f.Evidence = []string{
			fmt.Sprintf("the cache is at revision %d, which etcd has not reached", c.Revision),
			"restart every kube-apiserver, and then the controllers; restore with etcdutl's --bump-revision and --mark-compacted to avoid this",
		}
	case evidence.CacheBehind:
		f.Summary = cache + " is stuck behind etcd: writes are stored, and controllers do not learn of them"
		f.Evidence = []string{fmt.Sprintf("etcd has %s at revision %d; the cache is at %d, and did not catch up in 3 s", object, c.Stored, c.Revision)}
	default:
		f.Summary = cache + " has lost a write that etcd holds, so controllers act on old data"
		f.Evidence = []string{fmt.Sprintf("etcd has %s at revision %d; the cache is at %d, and lacks that version", object, c.Stored, c.Revision)}
	}
	if c.State != evidence.CacheAhead {
		if !c.Written.IsZero() {
			f.Evidence[0] += "; that was written " + text.Span(max(in.Now.Sub(c.Written), 0)) + " ago"
		}
		f.Evidence = append(f.Evidence, "if etcd is well, restart kube-apiserver, one at a time: each fills its caches anew")
	}
	others := facts.Where(stale, func(other evidence.Cache) bool { return other.Of.Resource != c.Of.Resource })
	var names []string
	for _, other := range others {
		names = append(names, other.Of.Resource)
	}
	if len(names) > 0 {
		f.Evidence = append(f.Evidence, "also affected: "+wording.Few(names))
	}
	return one(f)
}
