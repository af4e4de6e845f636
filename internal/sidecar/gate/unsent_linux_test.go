package gate

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnUploadThatWaitsInTheKernelDoesNotArriveAfterASwitch(t *testing.T) {
	t.Parallel()
	// More than a server's receive buffer takes unread, and less than the send buffer that every kernel allows.
	const size = 300 << 10
	for name, clientGivesUp := range map[string]bool{"awaited": false, "given up before": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			arrived, read, received := make(chan struct{}), make(chan struct{}), make(chan error, 1)
			g, url := upstream(t, func(_ http.ResponseWriter, r *http.Request) {
				close(arrived)
				<-read
				_, err := io.Copy(io.Discard, r.Body)
				received <- err
			})
			g.Apply(as("alice", "a1"))
			written := make(chan struct{})
			ctx, giveUp := context.WithCancel(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
				GotConn: func(info httptrace.GotConnInfo) {
					assert.NoError(t, wireOf(info.Conn).Conn.(*net.TCPConn).SetWriteBuffer(4*size))
				},
				WroteRequest: func(httptrace.WroteRequestInfo) { close(written) },
			}))
			defer giveUp()
			pass, r := admit(t, g), request(t, "POST", url, bytes.NewReader(make([]byte, size))).WithContext(ctx)
			result := later(func() outcome { return send(pass, r, Auth{}) })
			<-arrived
			<-written
			if clientGivesUp {
				giveUp()
				require.ErrorIs(t, (<-result).err, context.Canceled)
			}

			g.Apply(as("bob", "b1"))
			close(read)
			require.Error(t, <-received)
			if !clientGivesUp {
				require.ErrorIs(t, (<-result).err, ErrSwitched)
			}
		})
	}
}
