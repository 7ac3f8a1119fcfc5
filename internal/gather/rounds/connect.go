package rounds

import (
	"context"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/connection"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
)

// Connect begins a run for a command that sends requests of its own. If no apiserver was reached, the session's evidence says why.
func Connect(ctx context.Context, through *sender.Sender, options Options) (s *session.Session, deadline time.Time, reached bool) {
	options = options.withDefaults()
	s = session.New(through, options.Settings, options.Namespace, options.Progress)
	deadline, usable := connection.Credential(ctx, s)
	connecting, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return s, deadline, usable && connection.Open(connecting, s)
}
