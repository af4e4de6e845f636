package link

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// What callers can cost the manager before they have proved to be a sidecar. An agent shares its sidecar's address, so
// by itself it can keep out only that sidecar. docs/security.md states these.
const (
	// maxDials is how many are served at once. Later ones wait in the kernel's queue, so that after a failover the
	// handshakes finish one after another, and do not all time out together.
	maxDials           = 256
	maxDialsPerAddress = 8
	// Only dials that fail are counted, since behind a proxy or NAT many sidecars have one address.
	failedDialsPerSecond = 10
	failedDialsAtOnce    = 100
	// greetingTime is for the handshake and the token. It is short, so that silent callers cannot hold every place for as
	// long as a sidecar waits for one. reviewTime is the API server's.
	greetingTime = 3 * time.Second
	reviewTime   = 10 * time.Second

	// partingTime lets the caller read why its link has ended.
	partingTime   = time.Second
	sweepInterval = time.Minute
)

// door is a listener that holds dials to those limits.
type door struct {
	net.Listener
	ctx     context.Context
	limited func()
	places  chan struct{}

	mu        sync.Mutex
	addresses map[netip.Addr]*address
	sweptAt   time.Time
}

// address is the record of one that is dialling, or has failed of late.
type address struct {
	dials    int
	failures *rate.Limiter
}

func (a *address) blank() bool { return a.dials == 0 && a.failures.Tokens() >= failedDialsAtOnce }

func newDoor(ctx context.Context, listener net.Listener, limited func()) *door {
	return &door{Listener: listener, ctx: ctx, limited: limited, places: make(chan struct{}, maxDials), addresses: map[netip.Addr]*address{}}
}

// Accept returns a *caller. It closes those that are past their address's limits.
func (d *door) Accept() (net.Conn, error) {
	select {
	case d.places <- struct{}{}:
	case <-d.ctx.Done():
		return nil, net.ErrClosed
	}
	for {
		conn, err := d.Listener.Accept()
		if err != nil {
			<-d.places
			return nil, err
		}
		if c := d.letIn(conn); c != nil {
			return c, nil
		}
		_ = conn.Close()
		d.limited()
	}
}

func (d *door) letIn(conn net.Conn) *caller {
	ip := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.sweptAt) > sweepInterval {
		maps.DeleteFunc(d.addresses, func(_ netip.Addr, a *address) bool { return a.blank() })
		d.sweptAt = time.Now()
	}
	from := d.addresses[ip]
	if from == nil {
		from = &address{failures: rate.NewLimiter(failedDialsPerSecond, failedDialsAtOnce)}
		d.addresses[ip] = from
	}
	if from.dials >= maxDialsPerAddress || from.failures.Tokens() < 1 {
		return nil
	}
	from.dials++
	c := &caller{Conn: conn, door: d, ip: ip}
	c.deadline = time.AfterFunc(greetingTime, func() { _ = c.Close() })
	return c
}

// settle ends a dial, as a link or as a failure. Only its first call for a caller counts.
func (d *door) settle(c *caller, proved bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.deadline == nil {
		return
	}
	c.deadline.Stop()
	c.deadline = nil
	<-d.places
	from := d.addresses[c.ip]
	from.dials--
	if !proved {
		from.failures.Allow()
	}
	if from.blank() {
		delete(d.addresses, c.ip)
	}
}

// caller is a connection that gets one try at opening a link.
type caller struct {
	net.Conn
	door *door
	ip   netip.Addr
	// The door's lock guards these. deadline is nil once the dial is settled.
	tried    bool
	deadline *time.Timer
}

// callerAddress is how a stream finds its caller: of a connection, gRPC hands on only the addresses.
type callerAddress struct {
	net.Addr
	caller *caller
}

func (c *caller) RemoteAddr() net.Addr { return callerAddress{c.Conn.RemoteAddr(), c} }

func (c *caller) Close() error {
	c.door.settle(c, false)
	return c.Conn.Close()
}

// try reports whether this is the caller's first, and then gives it time for the review.
func (c *caller) try() bool {
	c.door.mu.Lock()
	defer c.door.mu.Unlock()
	if c.tried || c.deadline == nil {
		return false
	}
	c.tried = true
	c.deadline.Reset(reviewTime)
	return true
}

func (c *caller) proved() { c.door.settle(c, true) }

func (c *caller) dismiss() { time.AfterFunc(partingTime, func() { _ = c.Close() }) }
