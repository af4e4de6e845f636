package grants

import (
	"context"
	"sync"
)

// crossing keeps revocations and new grants apart at each provider. A revocation may end all of an account's tokens, and
// can spare only those that are stored. Any number of either kind may cross at once. The zero value is ready.
type crossing struct {
	mu                  sync.Mutex
	obtaining, revoking map[string]int
}

// obtain never waits. It reports false while a revocation is under way or waiting.
func (c *crossing) obtain(provider string) (leave func(), entered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.revoking[provider] > 0 {
		return nil, false
	}
	return c.enter(&c.obtaining, provider), true
}

// revoke waits until the grants that are being obtained are stored.
func (c *crossing) revoke(ctx context.Context, provider string) (leave func(), err error) {
	c.mu.Lock()
	leave = c.enter(&c.revoking, provider)
	c.mu.Unlock()
	for pauses := newPauses(); c.busy(provider); {
		if !pause(ctx, pauses) {
			leave()
			return nil, ctx.Err()
		}
	}
	return leave, nil
}

func (c *crossing) busy(provider string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.obtaining[provider] > 0
}

func (c *crossing) enter(counts *map[string]int, provider string) (leave func()) {
	if *counts == nil {
		*counts = map[string]int{}
	}
	(*counts)[provider]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		(*counts)[provider]--
	}
}
