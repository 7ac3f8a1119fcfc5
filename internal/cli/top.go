package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/gdamore/tcell/v2"
	"github.com/spf13/cobra"

	"github.com/reqpath/kubectl-reqpath/internal/feature/top"
	"github.com/reqpath/kubectl-reqpath/internal/gather/rounds"
	"github.com/reqpath/kubectl-reqpath/internal/output/liveview"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// defaultSpan gives some forty samples, which is enough to tell the first client.
const defaultSpan = 5 * time.Second

func newTop(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show who is loading the apiserver, live",
		Long: `Ranks clients by the server time that they take, from samples of the running
requests. It only reads. On a terminal it refreshes until q; in a pipe, or with
--for, it prints once. A client that waits for a slow webhook or etcd ranks high
too, so also run diagnose.

Exit code: 0, or 2 for bad input.`,
		Example: `  # Who is loading the apiserver right now?
  kubectl reqpath top

  # Sample for half a minute, and list every client, node and Pod
  kubectl reqpath top --for=30s -o wide

  # The heaviest client, for a script
  kubectl reqpath top -o json | jq -r '.clients[0].user'`,
		Args: cobra.NoArgs,
	}
	span := cmd.Flags().Duration("for", defaultSpan, "Sample for this long and print once, also on a terminal")
	output := addOutput(cmd, string(render.Markdown))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *span <= 0 {
			return errors.New("--for must be above zero")
		}
		target, err := a.cluster()
		if err != nil {
			return err
		}
		target.flags = target.flagsFor(output)
		sampling := topRun{a, target, *span}
		var load *top.Load
		var chosen string
		if screen := a.liveScreen(output); screen != nil && !cmd.Flags().Changed("for") {
			load, chosen, err = sampling.live(cmd.Context(), screen)
		} else {
			load, err = sampling.once(cmd.Context())
		}
		if err != nil {
			return err
		}
		return printDocument(a, output, load, func(w io.Writer, load *top.Load, style render.Style) error {
			return render.Load(w, load, chosen, style)
		})
	}
	return cmd
}

// liveScreen is nil unless a table goes to a terminal that can redraw it. It leaves the terminal as it is.
func (a *app) liveScreen(output *choice) tcell.Screen {
	if style := a.style(output); !style.Terminal || !supportsANSI(a.Out) || output.value != "table" && output.value != "wide" {
		return nil
	}
	screen, _ := tcell.NewScreen()
	return screen
}

type topRun struct {
	*app
	target cluster
	span   time.Duration
}

func (t topRun) judge(run *evidence.Run) *top.Load {
	run.Target.Context, run.Target.Flags = t.target.context, t.target.flags
	return top.Judge(run)
}

func (t topRun) once(ctx context.Context) (*top.Load, error) {
	progress := t.startProgress()
	defer progress.show("")
	run, err := rounds.SampleLoad(ctx, t.target.config, rounds.LoadOptions{For: t.span, Progress: progress.show})
	if err != nil {
		return nil, err
	}
	return t.judge(run), nil
}

// live takes the screen only once there is something to show, since a login may need the terminal before that.
func (t topRun) live(ctx context.Context, screen tcell.Screen) (load *top.Load, chosen string, err error) {
	sampling, stop := context.WithCancel(ctx)
	defer stop()
	progress, updates := t.startProgress(), make(chan *top.Load)
	var run *evidence.Run
	var runErr error
	go func() {
		defer close(updates)
		run, runErr = rounds.SampleLoad(sampling, t.target.config, rounds.LoadOptions{
			Progress: progress.show, Live: func(latest *evidence.Run) { updates <- t.judge(latest) },
		})
	}()
	load, began := <-updates
	progress.show("")
	switch {
	case !began && runErr != nil:
		return nil, "", runErr
	case !began:
		return t.judge(run), "", nil
	case load.Unavailable:
	case screen.Init() == nil:
		load, chosen = liveview.Show(ctx, screen, load, updates)
		screen.Fini()
	default:
		// There is no keyboard to read, as under a scheduler that lends only an output.
		for load.Seconds < t.span.Seconds() && ctx.Err() == nil {
			load = cmp.Or(<-updates, load)
		}
	}
	stop()
	for range updates {
	}
	return load, chosen, nil
}
