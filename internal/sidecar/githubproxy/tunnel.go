package githubproxy

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/inbound"
)

const handshakeTimeout = 30 * time.Second

// tunnel takes over the connection of a CONNECT, and serves HTTPS on it until it closes.
func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request, config *tls.Config, inside http.Handler) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		refuse(w, r, err)
		return
	}
	defer func() { _ = conn.Close() }()
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered()) // What the client sent without waiting for that answer.

	beneath := &carrier{Conn: conn, reader: prepend(early, conn)}
	secure := tls.Server(beneath, config)
	ctx, cancel := context.WithTimeout(r.Context(), handshakeTimeout)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		p.log.Warn("a client of git's proxy did not complete TLS: check that nothing overrides http.sslCAInfo", "error", err)
		return
	}
	inbound.ServeConn(r.Context(), secure, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inside.ServeHTTP(gathering{w, beneath}, r)
	}), p.log)
}

// carrier is a tunnel's connection, beneath TLS.
type carrier struct {
	net.Conn
	// reader starts with the part that was read ahead.
	reader io.Reader

	mu sync.Mutex
	// gathered takes the writes, unless it is nil.
	gathered []byte
}

func (c *carrier) Read(into []byte) (int, error) { return c.reader.Read(into) }

func (c *carrier) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gathered == nil {
		return c.Conn.Write(data)
	}
	c.gathered = append(c.gathered, data...)
	return len(data), nil
}

// gatherSize has room for a piece of an answer, with the framing of its chunk and its TLS records.
const gatherSize = copySize + 1<<10

var gatherings = sync.Pool{New: func() any { return new([gatherSize]byte) }}

// together sends in one system call what write writes.
func (c *carrier) together(write func() error) error {
	buffer := gatherings.Get().(*[gatherSize]byte)
	defer gatherings.Put(buffer)
	c.mu.Lock()
	c.gathered = buffer[:0]
	c.mu.Unlock()
	err := write()

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		_, err = c.Conn.Write(c.gathered)
	}
	c.gathered = nil
	return err
}

// gathering writes each piece of an answer at once. net/http would make four system calls of it, and those are most of what a
// clone costs.
type gathering struct {
	http.ResponseWriter
	beneath *carrier
}

func (g gathering) Write(data []byte) (n int, err error) {
	err = g.beneath.together(func() error {
		if n, err = g.ResponseWriter.Write(data); err != nil {
			return err
		}
		return http.NewResponseController(g.ResponseWriter).Flush()
	})
	return n, err
}

func (g gathering) Unwrap() http.ResponseWriter { return g.ResponseWriter }
