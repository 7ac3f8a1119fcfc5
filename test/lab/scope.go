package lab

import (
	"fmt"
	"slices"
)

// Run gives body a T outside a test, cleans up after it, and returns what it passed to Fatalf.
func Run(body func(T)) (err error) {
	s := &scope{}
	defer s.end()
	defer func() {
		if s.failure != nil {
			_ = recover()
		}
		err = s.failure
	}()
	body(s)
	return nil
}

type scope struct {
	cleanups
	failure error
}

func (s *scope) Helper() {}

func (s *scope) Fatalf(format string, args ...any) {
	s.failure = fmt.Errorf(format, args...)
	panic(s.failure)
}

// cleanups run last to first, as a test's do.
type cleanups []func()

func (c *cleanups) Cleanup(f func()) { *c = append(*c, f) }

func (c *cleanups) end() {
	for _, cleanup := range slices.Backward(*c) {
		cleanup()
	}
}
