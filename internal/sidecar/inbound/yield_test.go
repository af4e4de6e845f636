package inbound

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

// eager is a connection that never has to wait.
type eager struct {
	net.Conn
	requests io.Reader
}

func (e eager) Read(into []byte) (int, error) { return e.requests.Read(into) }
func (eager) Write(data []byte) (int, error)  { return len(data), nil }

//nolint:paralleltest // It sets the number of threads, as the sidecar does.
func TestABusyConnectionLetsOthersRunBetweenItsRequests(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const requests = 1000
	var otherRan atomic.Bool
	go func() {
		for t.Context().Err() == nil {
			otherRan.Store(true)
			runtime.Gosched()
		}
	}()

	var yielded atomic.Int64
	pipe, _ := net.Pipe()
	conn := eager{pipe, strings.NewReader(strings.Repeat("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", requests))}
	ServeConn(t.Context(), conn, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if otherRan.Swap(false) {
			yielded.Add(1)
		}
	}), slog.New(slog.DiscardHandler))
	assert.Greater(t, yielded.Load(), int64(requests/2))
}
