// Package audit writes one log line for each request that the agent makes. It never sees a header, a query or a body.
package audit

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/felixge/httpsnoop"
)

// maxText bounds what the agent can put into a line.
const maxText = 512

type entry struct {
	mu    sync.Mutex
	attrs []slog.Attr
}

type entryKey struct{}

// Handler logs each request to next once it has been answered or aborted. The route names the way in, such as "git".
func Handler(log *slog.Logger, route string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		line := &entry{}
		ctx := context.WithValue(r.Context(), entryKey{}, line)
		Note(ctx, "route", route)
		Note(ctx, "method", r.Method)
		Note(ctx, "path", r.URL.Path)
		start, metrics := time.Now(), httpsnoop.Metrics{Code: http.StatusOK}
		aborted := true
		// Deferred, since a proxy aborts a broken answer with a panic.
		defer func() {
			if aborted {
				Note(ctx, "outcome", "aborted")
			}
			line.mu.Lock()
			defer line.mu.Unlock()
			log.LogAttrs(ctx, slog.LevelInfo, "request",
				append(line.attrs, slog.Int("status", metrics.Code), slog.Int64("ms", time.Since(start).Milliseconds()))...)
		}()
		metrics.CaptureMetrics(w, func(w http.ResponseWriter) { next.ServeHTTP(w, r.WithContext(ctx)) })
		aborted = false
	})
}

// Note sets a field on the line of the request that ctx belongs to, if there is one.
func Note(ctx context.Context, key, value string) {
	line, ok := ctx.Value(entryKey{}).(*entry)
	if !ok {
		return
	}
	attr := slog.String(key, value[:min(len(value), maxText)])
	line.mu.Lock()
	defer line.mu.Unlock()
	for i := range line.attrs {
		if line.attrs[i].Key == key {
			line.attrs[i] = attr
			return
		}
	}
	line.attrs = append(line.attrs, attr)
}
