package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/reqpath/kubectl-reqpath/internal/feature/timeline"
	"github.com/reqpath/kubectl-reqpath/internal/gather/replay"
	"github.com/reqpath/kubectl-reqpath/internal/gather/rounds"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// timelineRun is one timeline command.
type timelineRun struct {
	*app
	output *choice
	// typed is the type as the user wrote it.
	typed, name   string
	since         time.Time
	follow        bool
	span, timeout time.Duration
}

func newTimeline(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "timeline TYPE/NAME",
		Short: "Say who changed an object, and what followed",
		Long: `Lists an object's recent writes with their field managers, and what its
controllers did next. It replays the apiserver's watch cache, so it needs only
permission to watch. On a busy resource that reaches back about a minute.

Exit code: 0, or 2 for bad input.`,
		Example: `  # Who scaled this, or keeps reverting my change?
  kubectl reqpath timeline deployment/web

  # Go on live for a minute
  kubectl reqpath timeline deployment/web --follow --for=1m

  # Every write of the last ten minutes, status updates too
  kubectl reqpath timeline deployment/web --since=10m -o wide`,
		ValidArgsFunction: completing(a.objectWords),
	}
	t := timelineRun{app: a, output: addOutput(cmd, string(render.Markdown))}
	since := cmd.Flags().String("since", "", "Leave out what is older: an age such as 10m, or a time")
	cmd.Flags().BoolVar(&t.follow, "follow", false, "Go on printing writes as they come, until Ctrl-C")
	cmd.Flags().DurationVar(&t.span, "for", 0, "Follow for this long")
	cmd.Flags().DurationVar(&t.timeout, "timeout", evidence.DefaultTimeout, "Deadline for reading the past")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if t.typed, t.name, err = parseObject(args); err != nil {
			return err
		}
		if t.since, _, err = parsePeriod(*since, "", time.Now()); err != nil {
			return err
		}
		t.follow = t.follow || t.span > 0
		switch {
		case cmd.Flags().Changed("for") && t.span <= 0 || t.timeout <= 0:
			return errors.New("--for and --timeout must be above zero")
		case t.since.After(time.Now()):
			return errors.New("--since is in the future")
		case t.follow && t.output.value == string(render.Markdown):
			return errors.New("-o markdown makes one whole document, so it does not go with --follow or --for")
		}
		return t.run(cmd.Context())
	}
	return cmd
}

// parseObject takes TYPE/NAME or TYPE NAME.
func parseObject(args []string) (typed, name string, err error) {
	typed, name, _ = strings.Cut(strings.Join(args, "/"), "/")
	if typed == "" || name == "" || len(content.IsPathSegmentName(name)) > 0 {
		return "", "", errors.New("name one object as TYPE/NAME, such as deployment/web")
	}
	return typed, name, nil
}

// objectWords offers a type, and the names of that type's objects.
func (a *app) objectWords(ctx context.Context, typed []string) []string {
	return a.requestWords(ctx, append([]string{string(evidence.VerbGet)}, typed...))
}

var diagnoseNext = command.New("kubectl reqpath diagnose")

func (t timelineRun) run(ctx context.Context) error {
	cluster, err := t.cluster()
	if err != nil {
		return err
	}
	through, err := sender.New(cluster.config)
	if err != nil {
		return err
	}
	defer through.Close()
	progress := t.startProgress()
	defer progress.show("")
	s, deadline, reached := rounds.Connect(ctx, through, rounds.Options{Settings: evidence.Settings{Timeout: t.timeout}, Progress: progress.show})
	reading, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	target := through.Client().Target(cluster.namespace)
	target.Context, target.Flags = cluster.context, cluster.flagsFor(t.output)
	builder := timeline.NewBuilder(target, evidence.ObjectHistory{Kind: t.typed, Name: t.name}, time.Local)
	printUnseen := func(why string, next command.Command) error {
		progress.show("")
		return t.print(builder.Unseen(why, next), render.Timeline)
	}
	if !reached {
		return printUnseen(diagnose.Judge(s.Finish(ctx)).Summary, diagnoseNext)
	}
	served := s.Discover(reading)
	if served == nil {
		return printUnseen("the cluster's kinds could not be discovered", diagnoseNext)
	}
	resource, err := served.Resolve(t.typed)
	if err != nil {
		return err
	}
	object := evidence.ObjectHistory{Resource: resource.GroupResource().String(), Kind: cmp.Or(resource.Kind, resource.Resource), Name: t.name}
	if resource.Namespaced {
		object.Namespace = cluster.namespace
	}
	family, err := replay.NewFamily(through, served, resource, object.Namespace, t.name)
	if err != nil {
		return err
	}
	builder = timeline.NewBuilder(target, object, time.Local)

	progress.show("replaying the watch cache")
	batch, err := family.Read(reading)
	var refusal *replay.Refusal
	if errors.As(err, &refusal) && refusal.Forbidden() {
		why := command.New("kubectl reqpath whoami-can watch %s -n %s", object.Resource, cluster.namespace)
		if target.As != "" {
			why = why.Then("--as=%s", target.As)
		}
		return printUnseen("that "+err.Error(), why)
	} else if err != nil {
		return printUnseen(err.Error(), diagnoseNext)
	}
	progress.show("")
	past, err := builder.Past(batch, t.since)
	if err != nil {
		return err
	}
	if err := t.print(past, render.Timeline); err != nil || !t.follow {
		return err
	}
	return t.followLive(ctx, family, builder, time.Until(batch.At))
}

// followLive takes how far the server's clock is ahead of ours.
func (t timelineRun) followLive(ctx context.Context, family *replay.Family, builder *timeline.Builder, skew time.Duration) error {
	if t.span > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.span)
		defer cancel()
	}
	// The server gives its time to the second, and the past took a moment to read.
	const measurable = 5 * time.Second
	if skew.Abs() < measurable {
		skew = 0
	}
	if t.output.value == "table" || t.output.value == "wide" {
		fmt.Fprintln(t.Out)
	}
	return family.Follow(ctx, func(batch replay.Batch) error {
		if update := builder.Update(batch, time.Now().Add(skew)); update != nil {
			return t.print(update, render.TimelineUpdate)
		}
		return nil
	})
}

// print makes a stream of documents with --follow: JSON has one a line.
func (t timelineRun) print(document *timeline.Timeline, draw func(io.Writer, *timeline.Timeline, render.Style) error) error {
	switch {
	case t.follow && t.output.value == "json":
		return render.JSONLine(t.Out, document)
	case t.follow && t.output.value == "yaml":
		fmt.Fprintln(t.Out, "---")
	}
	return printDocument(t.app, t.output, document, draw)
}
