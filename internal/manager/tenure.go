package manager

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	leaseName = "sandbox-identity"
	// leaseDuration ends a crashed leader's lease well within the time that a sidecar holds requests.
	leaseDuration = 15 * time.Second
	// renewDeadline is shorter, so a leader has stopped before another can start.
	renewDeadline = 10 * time.Second
	renewPeriod   = time.Second
)

var errLeadLost = errors.New("this replica has lost the lead: it could not renew its lease in time, or another holds it")

// tenure is the lease's lock, and knows whether this replica still leads. client-go does not: a leader that was paused past
// its lease goes on for a whole renewDeadline, even once it has read its successor's name, and then blanks the successor's
// lease. Meanwhile it would push an earlier actor from its stale cache.
type tenure struct {
	resourcelock.Interface
	// end is called once the lead is lost, and must not block.
	end func()

	mu sync.Mutex
	// renewedAt is from before the last successful write. It is zero in a standby.
	renewedAt time.Time
	expiry    *time.Timer
	lost      bool
}

// held is asked just before each act that only the leader may do. After a pause, a timer could come too late.
func (t *tenure) held() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expire()
	return !t.lost && !t.renewedAt.IsZero()
}

// expire also reads the wall clock, since the monotonic one stands still while a machine is suspended.
func (t *tenure) expire() {
	if !t.renewedAt.IsZero() && max(time.Since(t.renewedAt), time.Since(t.renewedAt.Round(0))) >= renewDeadline {
		t.lose()
	}
}

func (t *tenure) lose() {
	t.lost = true
	t.end()
}

func (t *tenure) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := t.Interface.Get(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && !t.renewedAt.IsZero() && record.HolderIdentity != t.Identity() {
		t.lose()
	}
	return record, raw, err
}

func (t *tenure) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return t.write(ctx, record, t.Interface.Create)
}

func (t *tenure) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return t.write(ctx, record, t.Interface.Update)
}

func (t *tenure) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	began := time.Now()
	t.mu.Lock()
	t.expire()
	lost := t.lost
	if record.HolderIdentity != t.Identity() {
		t.renewedAt = time.Time{} // The lease is being released.
	}
	t.mu.Unlock()
	if lost {
		return errLeadLost
	}
	if err := send(ctx, record); err != nil || record.HolderIdentity != t.Identity() {
		return err
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expiry != nil {
		t.expiry.Stop()
	}
	t.renewedAt, t.expiry = began, time.AfterFunc(time.Until(began.Add(renewDeadline)), func() { t.held() })
	return nil
}
