package controllers

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestAProviderGetsItsShareOfWorkersAndNothingSetAsideIsForgotten(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var workers providerWorkers
		queue := priorityqueue.New[reconcile.Request]("")
		defer queue.ShutDown()
		require.NoError(t, workers.waker.Start(t.Context(), queue))
		var busy []func()
		for i := range 100 {
			if giveBack, ok := workers.take("hung", client.ObjectKey{Name: fmt.Sprint(i)}); ok {
				busy = append(busy, giveBack)
			}
		}
		require.Len(t, busy, workersPerProvider)
		_, ok := workers.take("other", client.ObjectKey{})
		assert.True(t, ok)

		busy[0]()
		woken, _ := queue.Get()
		assert.Equal(t, fmt.Sprint(workersPerProvider), woken.Name, "the first to be set aside")
		// None of those woken comes back, as if all had been deleted.
		for _, giveBack := range busy[1:] {
			giveBack()
		}
		synctest.Wait()
		assert.Equal(t, 100-workersPerProvider-1, queue.Len())
	})
}
