package controllers

import (
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// unhurriedWrites is how many status writes that nobody waits for may be under way at once.
const unhurriedWrites = 4

// backlog keeps the status writes that follow a rotation or an edit from taking every worker, and the API server with them.
// So a switch stays quick meanwhile, and the last sidecar gets its push without waiting for the others' statuses.
// The zero value is ready, and no method blocks.
type backlog struct {
	mu      sync.Mutex
	writing int
	line    []client.ObjectKey
	inLine  map[client.ObjectKey]bool
}

// begin reports whether the sandbox may write now, and otherwise puts it in line.
func (b *backlog) begin(key client.ObjectKey) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writing < unhurriedWrites {
		b.writing++
		return true
	}
	if b.inLine == nil {
		b.inLine = map[client.ObjectKey]bool{}
	}
	if !b.inLine[key] {
		b.line, b.inLine[key] = append(b.line, key), true
	}
	return false
}

func (b *backlog) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writing--
}

// advance wakes the first in line, if there is room. Every reconcile ends with it, since one that was woken may find nothing
// left to write.
func (b *backlog) advance(wake func(client.ObjectKey)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writing >= unhurriedWrites || len(b.line) == 0 {
		return
	}
	wake(b.line[0])
	delete(b.inLine, b.line[0])
	if b.line = b.line[1:]; len(b.line) == 0 {
		b.line, b.inLine = nil, nil
	}
}
