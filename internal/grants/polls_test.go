package grants

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
)

const (
	flowLife     = linkLife - lastPollMargin
	flowInterval = 5 * time.Second
)

// neverAnswered plays flows that start a gap apart, and returns the age of each one that found room at each of its polls.
func neverAnswered(count int, gap time.Duration) (ages [][]time.Duration, all []time.Time) {
	type waiting struct {
		Authorization
		next time.Time
		ages []time.Duration
		seen bool
	}
	var (
		budget polls
		open   []*waiting
	)
	for i := range count {
		start := time.Unix(0, 0).Add(time.Duration(i) * gap)
		progress := Progress{Owner: Owner{Name: fmt.Sprint(i)}, StartedAt: start, ExpiresAt: start.Add(flowLife), Interval: flowInterval}
		open = append(open, &waiting{Authorization: Authorization{Progress: progress}, next: start})
	}
	for len(open) > 0 {
		w := open[0]
		now := w.next
		if open = open[1:]; !w.seen && !budget.hasRoom(w.app(), now) {
			continue
		}
		wait := budget.take(w.Authorization, now)
		if w.seen = true; wait == 0 {
			w.ages, all, wait = append(w.ages, now.Sub(w.StartedAt)), append(all, now), flowInterval
			if !w.Open(now) {
				budget.close(w.Authorization, now)
				ages = append(ages, w.ages)
				continue
			}
		}
		w.next = now.Add(wait)
		at, _ := slices.BinarySearchFunc(open, w.next, func(other *waiting, next time.Time) int { return other.next.Compare(next) })
		open = slices.Insert(open, at, w)
	}
	return ages, all
}

func TestDeviceFlowsKeepToTheirIntervalAndTheHourlyBudget(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		count      int
		gap        time.Duration
		leastPolls int
		firstBy    time.Duration
	}{
		"one":                    {1, 0, 170, flowInterval},
		"300 at once":            {300, time.Millisecond, 4, 20 * time.Second},
		"one a minute for hours": {300, time.Minute, 5, 20 * time.Second},
		"more than can be had":   {1600, time.Millisecond, 1, flowLife},
	} {
		flows, all := neverAnswered(c.count, c.gap)
		assert.GreaterOrEqual(t, len(flows), min(c.count, hourlyPolls), name)
		for _, ages := range flows {
			require.GreaterOrEqual(t, len(ages), c.leastPolls, name)
			require.LessOrEqual(t, ages[0], c.firstBy, name)
			require.Equal(t, flowLife, ages[len(ages)-1], "%s: an answer at the last moment counts", name)
			for i := 1; i < len(ages); i++ {
				require.GreaterOrEqual(t, ages[i]-ages[i-1], flowInterval, name)
			}
		}
		for i := hourlyPolls; i < len(all); i++ {
			require.GreaterOrEqual(t, all[i].Sub(all[i-hourlyPolls]), time.Hour, name)
		}
	}
}

func TestSlowDownAndARateLimitAreObeyedAlsoByTheNextLeader(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		connection := &v1alpha1.ActorConnection{ObjectMeta: metav1.ObjectMeta{Name: "alice", UID: "1"}}
		require.NoError(t, f.store.Begin(t.Context(), f, connection, nil))
		start := time.Now()
		pollOnce := func(answer *http.Response) (age time.Duration) {
			f.answer = func() (*http.Response, error) { return answer, nil }
			for before := len(f.sent()); ; {
				secret, err := f.store.secret(t.Context(), AuthorizationName(connection.UID))
				require.NoError(t, err)
				wait, err := f.store.Advance(t.Context(), f, connection, ParseAuthorization(secret))
				require.NoError(t, err)
				if len(f.sent()) > before {
					return time.Since(start)
				}
				time.Sleep(wait)
			}
		}
		limited := reply(http.StatusTooManyRequests, nil)
		limited.Header.Set("Retry-After", "60")

		assert.Equal(t, 5*time.Second, pollOnce(refusal("slow_down")))
		f.store = NewStore(f.kube, namespace)
		assert.Equal(t, 15*time.Second, pollOnce(refusal("authorization_pending")))
		assert.Equal(t, 25*time.Second, pollOnce(limited))
		assert.Equal(t, 85*time.Second, pollOnce(refusal("authorization_pending")))
	})
}
