package monitor

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// So many cycles run at once, however many contexts there are.
	seats = 4
	// A cycle that takes longer than this is waiting for its cluster, not loading anything, and lets the next one start.
	longestTurn = 5 * time.Second
)

// scheduler bounds the monitor's load: a few cycles at once, and one for each server.
type scheduler struct {
	seats   *semaphore.Weighted
	servers map[string]*semaphore.Weighted
	// solo admits one solo cycle to the queue for seats at a time, so that many of them do not starve the other contexts.
	solo *semaphore.Weighted

	mu               sync.Mutex
	running, started int
}

func newScheduler(targets []Target) *scheduler {
	s := &scheduler{seats: semaphore.NewWeighted(seats), servers: map[string]*semaphore.Weighted{}, solo: semaphore.NewWeighted(1)}
	for _, target := range targets {
		s.servers[target.Server] = semaphore.NewWeighted(1)
	}
	return s
}

// acquire waits for a cycle's turn. A solo cycle takes every seat. Release reports whether another cycle ran meanwhile.
func (s *scheduler) acquire(ctx context.Context, server string, solo bool) (release func() (overlapped bool), err error) {
	queue, weight := s.servers[server], int64(1)
	if solo {
		queue, weight = s.solo, seats
	}
	if err := queue.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	if err := s.seats.Acquire(ctx, weight); err != nil {
		queue.Release(1)
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.running++
	s.started++
	joinedOthers, number := s.running > 1, s.started
	vacate := sync.OnceFunc(func() {
		s.seats.Release(weight)
		queue.Release(1)
	})
	timer := time.AfterFunc(longestTurn, vacate)
	return func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.running--
		timer.Stop()
		vacate()
		return joinedOthers || s.started > number
	}, nil
}
