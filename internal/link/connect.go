package link

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
)

const (
	// dialTimeout gives up on an address that swallows packets, such as that of a leader whose node is gone.
	dialTimeout = 3 * time.Second
	// handshakeTimeout includes the wait in a new leader's queue, when a whole fleet dials at once.
	handshakeTimeout = 8 * time.Second
)

// connection carries one link.
type connection struct {
	*grpc.ClientConn
	socket net.Conn
}

// connect dials before it sets up gRPC, which costs far more than a dial that finds no leader.
func (c *Client) connect(ctx context.Context) (connection, error) {
	dialer := net.Dialer{Timeout: dialTimeout, KeepAlive: -1, LocalAddr: c.options.LocalAddress}
	socket, err := dialer.DialContext(ctx, "tcp", c.options.Address)
	if err != nil {
		return connection{}, err
	}
	var used atomic.Bool
	conn, err := grpc.NewClient("passthrough:///"+c.options.Address,
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errors.New("the manager closed the connection")
			}
			return socket, nil
		}),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: c.options.Roots, ServerName: ServerName, MinVersion: tls.VersionTLS13})),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: handshakeTimeout}),
		grpc.WithStaticStreamWindowSize(maxPushBytes),
		grpc.WithStaticConnWindowSize(maxPushBytes),
	)
	if err != nil {
		return connection{}, errors.Join(err, socket.Close())
	}
	return connection{conn, socket}, nil
}

// close closes the socket too, in case gRPC never took it.
func (c connection) close() {
	_ = c.Close()
	_ = c.socket.Close()
}
