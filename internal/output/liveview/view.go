// Package liveview shows top's results in place on a terminal, and lets the user open a client.
package liveview

import (
	"context"
	"slices"
	"strings"

	"github.com/gdamore/tcell/v2"

	"github.com/reqpath/kubectl-reqpath/internal/feature/top"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
)

// view is what is on the screen.
type view struct {
	screen tcell.Screen
	load   *top.Load
	// chosen is the user that the keys have moved to. Until then, the selection follows the first client.
	chosen         string
	opened, paused bool
	// scrolled counts the lines of an opened client that are above the screen.
	scrolled int
}

// Show draws first and then each update on a screen that is ready, until the user quits or ctx ends.
// It returns what was on the screen last, and the user who was chosen, if any.
func Show(ctx context.Context, screen tcell.Screen, first *top.Load, updates <-chan *top.Load) (last *top.Load, chosen string) {
	v := &view{screen: screen, load: first}
	events, done := make(chan tcell.Event), make(chan struct{})
	defer close(done)
	go screen.ChannelEvents(events, done)
	for goesOn := true; goesOn; {
		v.draw()
		select {
		case <-ctx.Done():
			goesOn = false
		case load, open := <-updates:
			if goesOn = open; open && !v.paused {
				v.load = load
			}
		case event := <-events:
			goesOn = v.handle(event)
		}
	}
	return v.load, v.chosen
}

func (v *view) handle(event tcell.Event) (goesOn bool) {
	switch event := event.(type) {
	case nil, *tcell.EventError:
		// The terminal is gone.
		return false
	case *tcell.EventResize:
		v.screen.Sync()
	case *tcell.EventKey:
		return v.press(event.Key(), event.Rune())
	}
	return true
}

func (v *view) press(key tcell.Key, character rune) (goesOn bool) {
	_, page := v.screen.Size()
	switch {
	case key == tcell.KeyCtrlC || character == 'q' || character == 'Q':
		return false
	case key == tcell.KeyUp || character == 'k':
		v.move(-1)
	case key == tcell.KeyDown || character == 'j':
		v.move(1)
	case key == tcell.KeyPgUp:
		v.move(1 - page)
	case key == tcell.KeyPgDn:
		v.move(page - 1)
	case key == tcell.KeyEscape || key == tcell.KeyLeft:
		v.opened = false
	case key == tcell.KeyEnter || key == tcell.KeyRight:
		v.chosen = v.selected()
		v.opened, v.scrolled = !v.opened && v.chosen != "", 0
	case character == ' ':
		v.paused = !v.paused
	}
	return true
}

// place is the selected client's rank, from 0.
func (v *view) place() int {
	return max(slices.IndexFunc(v.load.Clients, func(c top.Client) bool { return c.User == v.chosen }), 0)
}

func (v *view) selected() string {
	if len(v.load.Clients) == 0 {
		return ""
	}
	return v.load.Clients[v.place()].User
}

func (v *view) move(by int) {
	if v.opened {
		v.scrolled = max(v.scrolled+by, 0)
	} else if last := len(v.load.Clients) - 1; last >= 0 {
		v.chosen = v.load.Clients[min(max(v.place()+by, 0), last)].User
	}
}

func (v *view) draw() {
	width, height := v.screen.Size()
	room, keys := max(height-1, 1), "q quit  j/k select  enter open  space pause"
	var lines []string
	if v.opened {
		lines, keys = render.ClientScreen(v.load, v.chosen, width), "q quit  j/k scroll  enter back  space pause"
		v.scrolled = min(v.scrolled, max(len(lines)-room, 0))
		lines = lines[v.scrolled:]
	} else {
		lines = render.LoadScreen(v.load, v.selected(), width, room)
	}
	if v.paused {
		keys = "PAUSED  space resume  q quit"
	}
	v.screen.Clear()
	for y, line := range lines[:min(len(lines), room)] {
		isTitle, isSelected := !strings.HasPrefix(line, " "), strings.HasPrefix(line, "  "+render.SelectionMark)
		v.screen.PutStrStyled(0, y, line, tcell.StyleDefault.Bold(isTitle).Reverse(isSelected))
	}
	v.screen.PutStrStyled(0, room, keys, tcell.StyleDefault.Dim(true))
	v.screen.Show()
}
