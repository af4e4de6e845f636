package dispatch_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/dispatch"
	"github.com/sandbox-identity/sandbox-identity/test/rig"
	"github.com/sandbox-identity/sandbox-identity/test/rig/rigtest"
)

func benchSandbox(b *testing.B) *rig.Sandbox {
	world := rigtest.Shared()
	tenant, err := rig.NewTenant(b.Context(), world.Client, world.Network, rig.TenantOptions{Suffix: fmt.Sprint("-", time.Now().UnixNano())})
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, tenant.Close()) })
	require.NoError(b, tenant.Connect(b.Context(), "alice", "bob"))
	sandbox, err := world.StartSandbox(b.Context(), tenant, rig.SandboxOptions{Name: "sb"})
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, sandbox.Close()) })
	return sandbox
}

// compare interleaves two ways to switch, and reports their medians. Every switch changes the actor, and the two take
// turns to go first.
func compare(b *testing.B, ours func(actor string), baseline func(actor, turn string)) {
	var times [2][]time.Duration
	switches := 0
	next := func() {
		way, actor := []int{0, 1, 1, 0}[switches%4], []string{"alice", "bob"}[switches%2]
		switches++
		start := time.Now()
		if way == 0 {
			ours(actor)
		} else {
			baseline(actor, fmt.Sprint("t", switches))
		}
		times[way] = append(times[way], time.Since(start))
	}
	// These mint the tokens, open the watches and fill kubectl's discovery cache.
	next()
	next()
	times = [2][]time.Duration{}
	for b.Loop() {
		next()
		next()
	}
	median := func(way int) float64 {
		return slices.Sorted(slices.Values(times[way]))[len(times[way])/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(0), "ms")
	b.ReportMetric(median(1), "baseline-ms")
	b.ReportMetric(median(0)/median(1), "ratio")
}

func specPatch(actor, turn string) string {
	return fmt.Sprintf(`{"spec":{"actor":%q,"turn":%q}}`, actor, turn)
}

func BenchmarkBindBesideARawPatchAndWatch(b *testing.B) {
	sandbox := benchSandbox(b)
	config := configOf(b, rig.ManagerNamespace, rig.DispatcherRole)
	config.QPS = -1
	dispatcher, _ := newDispatcher(b, config, dispatch.Options{})
	raw, err := rig.NewClient(config)
	require.NoError(b, err)
	changes, err := raw.Watch(b.Context(), &v1alpha1.SandboxIdentityList{}, client.InNamespace(sandbox.Pod.Namespace), fromCache())
	require.NoError(b, err)
	defer changes.Stop()
	// The raw watch reads all the time, so that the other way's events are not decoded on its clock.
	confirmed := make(chan string, 64)
	go func() {
		defer close(confirmed)
		for change := range changes.ResultChan() {
			if identity, ok := change.Object.(*v1alpha1.SandboxIdentity); ok {
				confirmed <- identity.Status.Turn
			}
		}
	}()

	compare(b, func(actor string) {
		_, err := dispatcher.Bind(b.Context(), as(actor, sandbox))
		require.NoError(b, err)
	}, func(actor, turn string) {
		require.NoError(b, raw.Patch(b.Context(), sandbox.Identity(), client.RawPatch(types.MergePatchType, []byte(specPatch(actor, turn)))))
		for seen := range confirmed {
			if seen == turn {
				return
			}
		}
		b.Fatal("the watch ended")
	})
}

func BenchmarkUseBesideKubectlPatchAndWait(b *testing.B) {
	sandbox := benchSandbox(b)
	kubeconfig, err := sandbox.World.Kubeconfig(b.Context(), rig.DispatcherRole, sandbox.Pod.Namespace)
	require.NoError(b, err)
	kubectl := func(args ...string) {
		_, err := rig.Output(sandbox.World.KubectlWith(b.Context(), kubeconfig, args...))
		require.NoError(b, err)
	}
	compare(b, func(actor string) { kubectl("sbid", "use", "sb", actor) }, func(actor, turn string) {
		kubectl("patch", "sbid", "sb", "--type", "merge", "-p", specPatch(actor, turn))
		kubectl("wait", "sbid", "sb", "--for=jsonpath={.status.turn}="+turn)
	})
}
