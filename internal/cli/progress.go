package cli

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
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

// draw runs under the lock, and goes on for as long as its step does.
func (p *progress) draw(step string) {
	fmt.Fprint(p.out, "\r\x1b[K")
	if step == "" {
		return
	}
	fmt.Fprint(p.out, text.Shorten(fmt.Sprintf("%.0fs  %s", time.Since(p.began).Seconds(), text.Inert(step)), p.width-1))
	time.AfterFunc(redrawEvery, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.step == step {
			p.draw(step)
		}
	})
}
