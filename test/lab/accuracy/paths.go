package main

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// path is what lies between the user and the apiserver.
type path string

const (
	direct             path = "direct"
	lossy              path = "lossy link"
	freezing           path = "link that freezes once"
	jittery            path = "jittery link"
	plainGateway       path = "gateway"
	jitteryGateway     path = "gateway with jitter"
	gatewayWithMetrics path = "gateway with its own metrics"
	gatewayOnlyAPI     path = "gateway for /api* only"
	gatewaySlowFirst   path = "gateway with a slow first request"
	balancer           path = "balancer over three apiservers"
)

const (
	// stall is long enough to pass for a slow stage.
	stall = 1200 * time.Millisecond
	// retransmission is what a lost packet costs. Two or three in one request pass for a slow stage.
	retransmission = 500 * time.Millisecond
	// jitter is each way, so that some round trips pass the 200ms of a warning, and none is slow.
	jitter = 150 * time.Millisecond
	// chunksInARun is about the least that a run sends, so that a freeze falls within it.
	chunksInARun = 80
)

func (p path) endsTLS() bool { return !slices.Contains([]path{direct, lossy, freezing, jittery}, p) }

func (p path) isNoisy() bool { return p.stalls() || p == jittery || p == jitteryGateway }

// stalls reports whether the path itself can hold a request for a second, so that blaming the network is no mistake.
func (p path) stalls() bool { return p == lossy || p == freezing || p == gatewaySlowFirst }

func (s *staging) layPath() {
	switch s.Path {
	case direct:
	case lossy:
		s.Link(lab.Lossy(s.Seed, retransmission))
	case freezing:
		s.Link((&lab.Freeze{For: stall, AtChunk: 1 + int64(s.Seed%chunksInARun)}).Delay)
	case jittery:
		s.Link(lab.Jittery(s.Seed, jitter))
	case jitteryGateway:
		// Behind the gateway, where neither the handshake nor a PING meets it.
		s.BehindNginx(lab.Nginx{Backends: []string{s.Relay(lab.Jittery(s.Seed, jitter), s.Address())}})
	case gatewaySlowFirst:
		s.BehindNginx(lab.Nginx{Backends: s.apiservers, SlowFirst: stall})
	case plainGateway, gatewayWithMetrics, gatewayOnlyAPI, balancer:
		s.BehindNginx(lab.Nginx{Backends: s.apiservers, OwnMetrics: s.Path == gatewayWithMetrics, OnlyAPI: s.Path == gatewayOnlyAPI})
	}
}
