package cli

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// redrawEvery keeps the count of seconds moving.
const redrawEvery = 200 * time.Millisecond

// progress keeps one line on a terminal's stderr up to date, and prints nothing elsewhere.
type progress struct {
	out   io.Writer
	width int
	began time.Time

	mu   sync.Mutex
	step string
	// suspect is the present verdict of a run that goes on.
	suspect string
}

func (a *app) startProgress() *progress {
	width, ok := terminalWidth(a.ErrOut)
	if !ok || !supportsANSI(a.ErrOut) {
		return &progress{out: io.Discard}
	}
	return &progress{out: a.ErrOut, width: width, began: time.Now()}
}

// show names the running step. The empty step clears the line, as a login prompt and the result need.
func (p *progress) show(step string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if step != p.step {
		p.step = step
		p.draw(step)
	}
}

// shown reports whether anybody sees the line.
func (p *progress) shown() bool { return p.out != io.Discard }

// showSuspect judges the evidence so far, and adds its cause to the line from the next redraw on.
func (p *progress) showSuspect(soFar *evidence.Run) {
	suspect := ""
	if cause := diagnose.Judge(soFar).Cause; cause != nil {
		suspect = "; suspect so far: " + cmp.Or(text.Either(cause.Candidates), cause.Culprit)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.suspect = suspect
}

// draw runs under the lock, and goes on for as long as its step does.
func (p *progress) draw(step string) {
	fmt.Fprint(p.out, "\r\x1b[K")
	if step == "" {
		return
	}
	fmt.Fprint(p.out, text.Shorten(fmt.Sprintf("%.0fs  %s", time.Since(p.began).Seconds(), text.Inert(step+p.suspect)), p.width-1))
	time.AfterFunc(redrawEvery, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.step == step {
			p.draw(step)
		}
	})
}
