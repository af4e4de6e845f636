package githubproxy

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// The limits within a tunnel. Bodies have none, as a push may take any time.
const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 30 * time.Second
	idleTimeout    = 5 * time.Minute
)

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

	ctx, end := context.WithCancel(r.Context())
	defer end()
	listener := &oneConn{conn: tls.Server(resumed{conn, prepend(early, conn)}, config), addr: conn.LocalAddr(), done: ctx.Done()}
	server := &http.Server{
		Handler:           inside,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(p.errorLog, slog.LevelWarn),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				end()
			}
		},
	}
	_ = server.Serve(listener) // Always the listener's end.
}

// resumed is a connection of which a part was read ahead.
type resumed struct {
	net.Conn
	reader io.Reader
}

func (r resumed) Read(into []byte) (int, error) { return r.reader.Read(into) }

// oneConn is a listener that accepts one connection, and ends when done is closed.
type oneConn struct {
	conn net.Conn
	addr net.Addr
	done <-chan struct{}
}

func (l *oneConn) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }
