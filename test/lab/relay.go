package lab

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// Delay says how long to hold a chunk of bytes; toServer gives its direction.
type Delay func(chunk []byte, toServer bool) time.Duration

// Relay forwards TCP connections to the backends in turn, and returns its own address.
// Delay may be nil. Chunks keep their order, and delays overlap as on a long wire.
func (l *Lab) Relay(delay Delay, backends ...string) string {
	var turn atomic.Int64
	return l.relay(delay, func() string { return backends[int(turn.Add(1)-1)%len(backends)] })
}

func (l *Lab) relay(delay Delay, backend func() string) string {
	return relayFrom(l.Listen(), delay, backend)
}

// RelayAt forwards the connections to a chosen address, such as a Pod's in a network namespace of the lab's own.
func (l *Lab) RelayAt(address, backend string) {
	listener, err := net.Listen("tcp", address)
	l.Must(err)
	l.T.Cleanup(func() { _ = listener.Close() })
	relayFrom(listener, nil, func() string { return backend })
}

func relayFrom(listener net.Listener, delay Delay, backend func() string) string {
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", backend())
			if err != nil {
				_ = client.Close()
				continue
			}
			go forward(client, server, delay, true)
			go forward(server, client, delay, false)
		}
	}()
	return listener.Addr().String()
}

func forward(from io.Reader, to io.WriteCloser, delay Delay, toServer bool) {
	type parcel struct {
		chunk []byte
		due   time.Time
	}
	wire := make(chan parcel, 4096)
	defer close(wire)
	go func() {
		defer to.Close()
		for p := range wire {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.chunk)
		}
	}()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if n == 0 && err != nil {
			return
		}
		p := parcel{chunk: bytes.Clone(buffer[:n]), due: time.Now()}
		if delay != nil {
			p.due = p.due.Add(delay(p.chunk, toServer))
		}
		wire <- p
	}
}

// Knob is a delay that a scenario turns up once the control plane has started.
type Knob struct{ delay atomic.Int64 }

// Set changes the delay.
func (k *Knob) Set(d time.Duration) { k.delay.Store(int64(d)) }

// Get is the current delay.
func (k *Knob) Get() time.Duration { return time.Duration(k.delay.Load()) }
