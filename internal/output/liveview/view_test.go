package liveview

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gdamore/tcell/v2"

	"github.com/reqpath/kubectl-reqpath/internal/feature/top"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// crowd has two nodes, a ServiceAccount and thirty users.
func crowd() *top.Load {
	load := &evidence.Load{Elapsed: 10 * time.Second, Samples: 80, APIServers: 1}
	add := func(user string, running float64) {
		list := evidence.Access{Verb: "list", Resource: "pods"}
		load.Activities = append(load.Activities, evidence.Activity{User: user, Access: list, PriorityLevel: "system", Running: running})
	}
	add("system:node:worker-1", 50)
	add("system:node:worker-2", 50)
	add("system:serviceaccount:observability:a-long-name-with-a-TAIL", 40)
	for i := range 30 {
		add(fmt.Sprintf("user-%02d\x1b[2J", i), float64(30-i))
	}
	return top.Judge(&evidence.Run{Load: load})
}

func newScreen(t *testing.T, width, height int) tcell.SimulationScreen {
	screen := tcell.NewSimulationScreen("")
	if err := screen.Init(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(screen.Fini)
	screen.SetSize(width, height)
	return screen
}

func TestKeysAtEverySize(t *testing.T) {
	for _, size := range [][2]int{{40, 14}, {80, 24}, {200, 50}} {
		screen := newScreen(t, size[0], size[1])
		v := &view{screen: screen, load: crowd()}
		shows := func(want string, keys ...tcell.Key) {
			t.Helper()
			for _, key := range keys {
				v.press(key, 0)
			}
			v.draw()
			var shown []byte
			cells, _, _ := screen.GetContents()
			for _, cell := range cells {
				shown = append(shown, cell.Bytes...)
			}
			// A long name may be folded.
			unspaced := strings.NewReplacer(" ", "").Replace
			if !strings.Contains(unspaced(string(shown)), unspaced(want)) || !strings.Contains(string(shown), "q quit") {
				t.Errorf("at %v, %q is not in %s", size, want, shown)
			}
		}
		shows("system:nodes (2 nodes)")
		shows("list pods", tcell.KeyEnter)
		shows("system:node:worker-2", tcell.KeyPgDn)
		shows("TAIL", tcell.KeyEscape, tcell.KeyDown)
		shows(`user-29\x1b[2J`, tcell.KeyPgDn, tcell.KeyPgDn, tcell.KeyPgDn)
	}
}

func TestQuittingKeepsTheChoice(t *testing.T) {
	for _, quit := range []*tcell.EventKey{tcell.NewEventKey(tcell.KeyRune, 'q', 0), tcell.NewEventKey(tcell.KeyCtrlC, 0, 0)} {
		// The smallest of screens must do no harm either.
		screen := newScreen(t, 1, 1)
		screen.InjectKey(tcell.KeyDown, 0, 0)
		screen.InjectKey(quit.Key(), quit.Rune(), 0)
		if load, chosen := Show(t.Context(), screen, crowd(), nil); chosen != load.Clients[1].User {
			t.Errorf("%s: %q is chosen", quit.Name(), chosen)
		}
	}
}
