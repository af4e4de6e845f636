package main

import (
	"fmt"
	"log"
	"sync/atomic"
)

// queues runs each sandbox's turns in the order in which one goroutine adds them.
type queues struct {
	// last holds, for each pod, a channel that is closed when its latest turn is over.
	last   map[string]chan struct{}
	failed atomic.Int64
}

func (q *queues) add(pod string, turn func() error) {
	if q.last == nil {
		q.last = map[string]chan struct{}{}
	}
	previous, over := q.last[pod], make(chan struct{})
	q.last[pod] = over
	go func() {
		defer close(over)
		if previous != nil {
			<-previous
		}
		if err := turn(); err != nil {
			q.failed.Add(1)
			log.Printf("%q: %v", pod, err)
		}
	}()
}

func (q *queues) wait() error {
	for _, over := range q.last {
		<-over
	}
	if failed := q.failed.Load(); failed > 0 {
		return fmt.Errorf("%d of the turns failed", failed)
	}
	return nil
}
