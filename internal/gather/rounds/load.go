package rounds

import (
	"context"
	"time"

	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/internal/gather/load"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// LoadOptions says for how long to sample.
type LoadOptions struct {
	// For is how long, unless Live is set.
	For time.Duration
	// Live, if set, is given the last few seconds once a second, until the context ends.
	Live func(*evidence.Run)
	// Progress is as in Options.
	Progress func(step string)
}

// SampleLoad finds out who keeps the apiservers busy, by reads alone. The run has no Load if none could be
// reached, and its Probes are the last request of each kind. An error means that config is unusable.
func SampleLoad(ctx context.Context, config *rest.Config, options LoadOptions) (*evidence.Run, error) {
	through, err := sender.New(config)
	if err != nil {
		return nil, err
	}
	defer through.Close()
	s, _, reached := Connect(ctx, through, Options{Progress: options.Progress})
	if !reached {
		return s.Finish(ctx), nil
	}
	top := load.NewTop(ctx, s)
	defer top.Close()
	s.Progress("sampling who loads the apiserver")
	if options.Live != nil {
		return top.Live(ctx, options.Live), nil
	}
	return top.For(ctx, options.For), nil
}
