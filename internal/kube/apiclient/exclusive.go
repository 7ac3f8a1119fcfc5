package apiclient

import (
	"sync"
	"sync/atomic"
)

// spares are the forks that Exclusive lends. They are needed only without HTTP/2.
type spares struct {
	needed atomic.Bool

	mu        sync.Mutex
	all, idle []*Client
}

// Exclusive is a client whose requests follow each other on one connection, until it is released.
// With HTTP/2 that is c itself. An HTTP/1.1 pool would give the connection to whoever asks next.
func (c *Client) Exclusive() (client *Client, release func()) {
	s := c.spares
	if !s.needed.Load() {
		return c, func() {}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		client, s.idle = s.idle[last], s.idle[:last]
	} else {
		client = c.Fork()
		s.all = append(s.all, client)
	}
	return client, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.idle = append(s.idle, client)
	}
}

func (s *spares) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, client := range s.all {
		client.Close()
	}
}
