package lab

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
)

// Pool lends running control planes to one lab at a time, which spares the seconds that each takes to start.
//
// A borrower finds the objects of a new cluster, and metrics that were reset. The reset also empties
// gauges, such as seats and object counts, so a test of those needs a control plane of its own.
type Pool struct {
	mu   sync.Mutex
	ca   *Authority
	idle []*plane
}

// plane is a control plane that outlives the test that started it.
type plane struct {
	*Lab
	owner *owner
	// pristine is what etcd held when it was new.
	pristine contents
	// spoiled planes are not lent again.
	spoiled atomic.Bool
}

// owner keeps a plane's clean-up from running when its first borrower ends.
type owner struct {
	T
	later cleanups
}

func (o *owner) Cleanup(f func()) { o.later.Cleanup(f) }

// New prepares a lab whose Start borrows a control plane, unless flags, a relay or a certificate were set before it.
func (p *Pool) New(t T) *Lab {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	l := newLab(t, p.ca)
	p.ca, l.pool = l.CA, p
	return l
}

// Close ends the control planes. Call it when every borrower has ended.
func (p *Pool) Close() {
	for _, idle := range p.idle {
		idle.owner.later.end()
	}
	p.idle = nil
}

func (p *Pool) lend(l *Lab) {
	l.T.Helper()
	lent := p.takeIdle()
	if lent == nil {
		lent = &plane{owner: &owner{T: l.T}}
	}
	l.T.Cleanup(func() { p.takeBack(lent) })
	if lent.Lab == nil {
		lent.Lab = newLab(lent.owner, l.CA).Start()
		settle()
		var err error
		lent.pristine, err = lent.readEtcd()
		l.Must(err)
	}
	l.borrowed, l.etcd, l.servers = lent, lent.etcd, slices.Clone(lent.servers)
	// A second apiserver must accept the first one's tokens.
	for _, name := range signingKeyFiles {
		key, err := os.ReadFile(filepath.Join(lent.Dir, name))
		l.Must(err)
		l.Must(os.WriteFile(filepath.Join(l.Dir, name), key, 0o600))
	}
	l.connect(l.Address())
	// Also on first use, so that a test does not pass or fail by its turn.
	l.ResetMetrics()
}

func (p *Pool) takeIdle() *plane {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	oldest := p.idle[0]
	p.idle = p.idle[1:]
	return oldest
}

func (p *Pool) takeBack(lent *plane) {
	if lent.pristine == nil || lent.spoiled.Load() || lent.restoreEtcd(lent.pristine) != nil {
		lent.owner.later.end()
		return
	}
	settle()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, lent)
}

// Spoil keeps a borrowed control plane from being lent again.
func (l *Lab) Spoil() {
	if l.borrowed != nil {
		l.borrowed.spoiled.Store(true)
	}
}
