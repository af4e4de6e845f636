//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// startTarget is the most that injection may add.
const startTarget = time.Second

// starts holds the times from creating a pod until its agent runs, and until the API server says that it is ready.
type starts struct{ running, ready []time.Duration }

// BenchmarkPodStart starts the same pod without and with the label, in turns, so that the machine's load weighs on both alike.
func BenchmarkPodStart(b *testing.B) {
	f := newFixture(b)
	var warmUp, plain, injected starts
	// The first pod pulls the images.
	warmUp.measure(f, f.pod("warm-up"))
	for b.Loop() {
		unlabelled := f.pod(fmt.Sprint("plain-", len(plain.ready)))
		unlabelled.Labels = nil
		plain.measure(f, unlabelled)
		injected.measure(f, f.pod(fmt.Sprint("injected-", len(injected.ready))))
	}

	fmt.Printf("\nMedians of %d pods each; injection should add at most %s\n", len(plain.ready), startTarget)
	fmt.Printf("%-22s %9s %9s %11s\n", "from creation until", "plain", "injected", "difference")
	row := func(title string, without, with time.Duration) {
		fmt.Printf("%-22s %8.2fs %8.2fs %+10.2fs\n", title, without.Seconds(), with.Seconds(), (with - without).Seconds())
	}
	row("the agent runs", median(plain.running), median(injected.running))
	row("the pod is Ready", median(plain.ready), median(injected.ready))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((median(injected.running) - median(plain.running)).Seconds(), "s-added")
}

func (s *starts) measure(f *fixture, pod *corev1.Pod) {
	// The kubelet looks at its containers once a second. Without this, each pod would start at the same point of that cycle.
	time.Sleep(rand.N(time.Second))
	created := time.Now()
	f.start(pod)
	s.ready = append(s.ready, time.Since(created))

	// This is the node's clock. On another machine its offset cancels in the difference.
	var running time.Time
	require.NoError(f.t, await(func() (err error) {
		running, err = time.Parse(time.RFC3339Nano, f.kubectl("logs", pod.Name, "--container=agent"))
		return err
	}))
	s.running = append(s.running, running.Sub(created))
	require.NoError(f.t, kube.Delete(ctx, pod))
	require.NoError(f.t, kube.awaitGone(pod))
}

func median(samples []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
