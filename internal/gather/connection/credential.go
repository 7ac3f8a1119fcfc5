package connection

import (
	"context"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Cloud CLIs need about a second, so a plugin gets twice the thresholds.
	pluginFactor = 2
	// A second run is watched until it is twice as slow as it may be, within a third of the time left.
	repeatFactor, repeatShare = 2 * pluginFactor, 3
)

// Credential runs the credential plugin, and returns the run's deadline, which a login postpones.
func Credential(ctx context.Context, s *session.Session) (deadline time.Time, usable bool) {
	if s.Client().MayPrompt() {
		s.Progress("")
	} else {
		s.Progress("getting credentials")
	}
	credential, deadline := s.Client().LogIn(ctx, time.Until(s.Seen().Started.Add(s.Timeout)))
	s.Note(func(run *evidence.Run) { run.Credential = credential })
	switch plugin := credential.Plugin; {
	case plugin == nil:
	case plugin.Pending:
		s.Note(func(run *evidence.Run) { run.Cut = evidence.CutByDeadline })
		return deadline, false
	case plugin.Error != "":
		return deadline, false
	case plugin.Elapsed >= pluginFactor*s.WarnAfter:
		bounded, cancel := context.WithTimeout(ctx, min(repeatFactor*s.SlowAfter, time.Until(deadline)/repeatShare))
		defer cancel()
		plugin.Repeat = s.Client().RepeatPlugin(bounded)
	}
	return deadline, true
}
