package gate

import (
	"context"
	"crypto/tls"
	"net"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// term is the time during which a surface acts as one identity.
type term struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	// credential and givenUpOn are guarded by the gate's lock.
	credential binding.Credential
	// givenUpOn is the last rejected token that the manager did not replace.
	givenUpOn binding.Token

	mu      sync.Mutex
	flights map[*flight]struct{}
}

func newTerm() *term {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &term{ctx: ctx, cancel: cancel, flights: map[*flight]struct{}{}}
}

// covers reports whether the same actor's next credential is the same identity.
func (t *term) covers(next binding.Credential) bool {
	if len(t.credential.Tokens) == 0 || len(next.Tokens) == 0 {
		return len(t.credential.Tokens) == len(next.Tokens)
	}
	return t.credential.Key == next.Key
}

// end returns once no further byte of the term's requests can be written.
func (t *term) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cancel(ErrSwitched)
	for flight := range t.flights {
		flight.stop()
	}
}

// flight is a request that may not have been sent in full. Its fields are guarded by the term's lock.
type flight struct {
	cancel   context.CancelCauseFunc
	conn     net.Conn
	written  bool
	answered bool
}

func (f *flight) stop() {
	switch {
	case f.written && f.answered:
	case f.written:
		// Its answer may still arrive. But net/http reports a request as written just before its last flush.
		_ = f.conn.SetWriteDeadline(time.Unix(1, 0))
	default:
		f.cancel(ErrSwitched)
		if tcp, ok := f.conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // Drops what the kernel has yet to send.
		}
		if f.conn != nil {
			_ = f.conn.Close()
		}
	}
}

// track returns the context for one request of the term, and the function to call when its answer has been read.
func (t *term) track(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	f := &flight{cancel: cancel}
	update := func(change func()) {
		t.mu.Lock()
		defer t.mu.Unlock()
		change()
	}
	start := func(conn net.Conn) {
		update(func() {
			f.conn, f.written, f.answered = conn, false, false
			t.flights[f] = struct{}{}
			if t.ctx.Err() != nil {
				f.stop()
			}
		})
	}
	start(nil)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) {
			conn := info.Conn
			if secure, ok := conn.(*tls.Conn); ok {
				conn = secure.NetConn() // Closing the TLS layer would first try to write, and could block.
			}
			start(conn)
		},
		WroteRequest: func(info httptrace.WroteRequestInfo) { update(func() { f.written = info.Err == nil }) },
		GotFirstResponseByte: func() {
			update(func() {
				f.answered = true
				if t.ctx.Err() != nil {
					_ = f.conn.SetWriteDeadline(time.Time{}) // The connection goes back to the pool.
				}
			})
		},
	})
	return ctx, func() {
		cancel(nil)
		update(func() { delete(t.flights, f) })
	}
}
