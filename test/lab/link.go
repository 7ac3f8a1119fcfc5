package lab

import (
	"math/rand/v2"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// Link puts a wire with a delay between the lab's client and the server that it now points at.
func (l *Lab) Link(delay Delay) {
	server, err := url.Parse(l.Client.Server)
	l.Must(err)
	l.Client.Server = "https://" + l.Relay(delay, server.Host)
}

// Distant is a steady link.
func Distant(roundTrip time.Duration) Delay {
	return func([]byte, bool) time.Duration { return roundTrip / 2 }
}

// NarrowDownload is a link whose connections share a bandwidth from the server.
func NarrowDownload(bytesPerSecond int) Delay {
	var mu sync.Mutex
	var busyUntil time.Time
	return func(chunk []byte, toServer bool) time.Duration {
		if toServer {
			return 0
		}
		mu.Lock()
		defer mu.Unlock()
		delay := max(time.Until(busyUntil), 0) + time.Duration(len(chunk))*time.Second/time.Duration(bytesPerSecond)
		busyUntil = time.Now().Add(delay)
		return delay
	}
}

// Jittery holds each chunk for a random time of up to most.
func Jittery(seed uint64, most time.Duration) Delay {
	return randomDelay(seed, func(r *rand.Rand) time.Duration { return time.Duration(r.Int64N(int64(most))) })
}

// Lossy holds back one chunk in ten, and so all behind it on that connection, as TCP does after a lost packet.
func Lossy(seed uint64, hold time.Duration) Delay {
	return randomDelay(seed, func(r *rand.Rand) time.Duration {
		if r.IntN(10) == 0 {
			return hold
		}
		return 0
	})
}

// The seed fixes the sequence of delays. Which request meets which delay still depends on timing.
func randomDelay(seed uint64, next func(*rand.Rand) time.Duration) Delay {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func([]byte, bool) time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return next(random)
	}
}

// Freeze is a link on which every connection stands still, once.
type Freeze struct {
	For time.Duration
	// AtChunk is the chunk toward the server, counted from 1, that begins the freeze. With 0 only Begin does.
	AtChunk int64

	chunks atomic.Int64
	ends   atomic.Pointer[time.Time]
}

// Begin starts the freeze, unless there has been one.
func (f *Freeze) Begin() { f.ends.CompareAndSwap(nil, new(time.Now().Add(f.For))) }

// Delay is for Link.
func (f *Freeze) Delay(_ []byte, toServer bool) time.Duration {
	if toServer && f.chunks.Add(1) == f.AtChunk {
		f.Begin()
	}
	if ends := f.ends.Load(); ends != nil {
		return max(time.Until(*ends), 0)
	}
	return 0
}
