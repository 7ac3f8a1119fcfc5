package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
)

// progress keeps one line on a terminal's stderr up to date, and prints nothing elsewhere.
type progress struct {
	out   io.Writer
	width int
	began time.Time
	done  chan struct{}

	mu   sync.Mutex
	step string
}

func (a *app) startProgress() *progress {
	p := &progress{began: time.Now(), done: make(chan struct{})}
	if width, ok := terminalWidth(a.ErrOut); ok && os.Getenv("TERM") != "dumb" {
		p.out, p.width = a.ErrOut, width
		go p.tick()
	}
	return p
}

func (p *progress) tick() {
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-p.done:
			return
		case <-ticker.C:
			p.mu.Lock()
			p.draw()
			p.mu.Unlock()
		}
	}
}

func (p *progress) draw() {
	if p.step != "" {
		line := fmt.Sprintf("%.0fs  %s", time.Since(p.began).Seconds(), text.Inert(p.step))
		fmt.Fprint(p.out, "\r\x1b[K", text.Shorten(line, p.width-1))
	}
}

// show names the running step. The empty step clears the line, as a login prompt needs.
func (p *progress) show(step string) {
	if p.out == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if step == "" && p.step != "" {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
	p.step = step
	p.draw()
}

// stop clears the line; call it once, before printing the result.
func (p *progress) stop() {
	p.show("")
	close(p.done)
}
