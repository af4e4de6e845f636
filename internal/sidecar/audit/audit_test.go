package audit_test

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/audit"
)

// lineOf serves a request, and returns the log, which must be one JSON value.
func lineOf(t *testing.T, target string, handler http.HandlerFunc) (line map[string]any, panicked any) {
	t.Helper()
	var log bytes.Buffer
	defer func() {
		panicked = recover()
		require.Equal(t, 1, strings.Count(log.String(), "\n"))
		require.NoError(t, json.Unmarshal(log.Bytes(), &line))
		delete(line, "time")
		delete(line, "ms")
		delete(line, "id")
	}()
	audit.Handler(slog.New(slog.NewJSONHandler(&log, nil)), "rest", handler).
		ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, target, nil))
	return nil, nil
}

func TestALineHasTheLatestNotesAndNoQuery(t *testing.T) {
	t.Parallel()
	line, _ := lineOf(t, "/a%0A%22b?signature=secret", func(w http.ResponseWriter, r *http.Request) {
		audit.Note(r.Context(), "actor", "alice")
		audit.Note(r.Context(), "actor", "bob")
		w.WriteHeader(http.StatusCreated)
	})
	assert.Equal(t, map[string]any{
		"level": "INFO", "msg": "request", "route": "rest", "method": "GET", "path": "/a\n\"b", "actor": "bob", "status": 201.0,
	}, line)
}

func TestTheAgentsTextIsBounded(t *testing.T) {
	t.Parallel()
	line, _ := lineOf(t, "/"+strings.Repeat("a", 10_000), http.NotFound)
	assert.Len(t, line["path"], 512)
}

func TestAnAbortedAnswerIsLoggedAsSuch(t *testing.T) {
	t.Parallel()
	line, panicked := lineOf(t, "/", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	assert.Equal(t, "aborted", line["outcome"])
	assert.Equal(t, http.ErrAbortHandler, panicked)
}

func TestNoItemOfAListHidesAnotherOrPassesForTwo(t *testing.T) {
	t.Parallel()
	line, _ := lineOf(t, "/", func(_ http.ResponseWriter, r *http.Request) {
		audit.NoteEach(r.Context(), "tool", []string{strings.Repeat("a", 10_000), "read,write", "delete"})
	})
	assert.Equal(t, strings.Repeat("a", 256)+",read%2Cwrite,delete", line["tool"])
}

func TestAQueueNeverWaitsForItsPipeAndCountsWhatItDrops(t *testing.T) {
	t.Parallel()
	pipe, out := io.Pipe()
	queue, line := audit.NewQueue(out), []byte(strings.Repeat("a", 1<<10-1)+"\n")
	for written := range 4<<10 + 3 {
		require.Equal(t, written > 1<<10, queue.Behind())
		_, _ = queue.Write(line)
	}
	go func() {
		queue.Flush(t.Context())
		_ = out.Close()
	}()
	log, err := io.ReadAll(pipe)
	require.NoError(t, err)
	assert.Equal(t, 4<<10, bytes.Count(log, line))
	assert.Contains(t, string(log), `lines were dropped","lines":3}`)
	assert.False(t, queue.Behind())
}
