package controllers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestEverySandboxInTheBacklogGetsItsTurnAndFewWriteAtOnce(t *testing.T) {
	for seed := range uint64(200) {
		var b backlog
		var queued, writing []client.ObjectKey
		random, unwritten := rand.New(rand.NewPCG(seed, 0)), map[client.ObjectKey]bool{}
		for i := range 40 {
			key := client.ObjectKey{Name: fmt.Sprint(i)}
			queued, unwritten[key] = append(queued, key, key), true
		}
		take := func(from *[]client.ObjectKey) client.ObjectKey {
			i := random.IntN(len(*from))
			key := (*from)[i]
			*from = slices.Delete(*from, i, i+1)
			return key
		}
		for len(queued)+len(writing) > 0 {
			if len(queued) == 0 || len(writing) > 0 && random.IntN(4) == 0 {
				delete(unwritten, take(&writing))
				b.finish()
			} else if key := take(&queued); random.IntN(5) == 0 {
				delete(unwritten, key) // It was deleted, or a switch wrote its status.
			} else if unwritten[key] && b.begin(key) {
				writing = append(writing, key)
				require.LessOrEqual(t, len(writing), unhurriedWrites, "seed %d", seed)
				continue
			}
			b.advance(func(key client.ObjectKey) { queued = append(queued, key) })
		}
		require.Empty(t, unwritten, "seed %d", seed)
		require.Nil(t, b.inLine, "seed %d", seed)
	}
}
