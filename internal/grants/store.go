package grants

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// ErrReplaced says that the Secret no longer holds the grant that was asked for. Whoever watches it is about to learn so.
var ErrReplaced = errors.New("the grant was replaced or deleted while it was being used")

// Store reads and writes the grants of one namespace. It is safe for concurrent use, also by several managers.
type Store struct {
	// secrets must not read from a cache: a stale refresh token is a spent one.
	secrets   client.Client
	namespace string

	mu     sync.Mutex
	closed bool
	// claims holds this process's refreshes that are under way.
	claims     map[string]struct{}
	refreshing sync.WaitGroup
	// abandoned ends when Close stops waiting for them.
	abandoned context.Context
	abandon   context.CancelFunc
}

// NewStore returns a store on a client that reads from the API server.
func NewStore(live client.Client, namespace string) *Store {
	abandoned, abandon := context.WithCancel(context.Background())
	return &Store{secrets: live, namespace: namespace, claims: map[string]struct{}{}, abandoned: abandoned, abandon: abandon}
}

// Close starts no more refreshes, and waits until those under way are stored, or for ShutdownDelay.
func (s *Store) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	defer time.AfterFunc(ShutdownDelay, s.abandon).Stop()
	s.refreshing.Wait()
	s.abandon()
}

// Accept records that the provider takes the grant's token, and for whose it is.
func (s *Store) Accept(ctx context.Context, grant Grant, account Account) (Grant, error) {
	return s.amend(ctx, grant, func(g Grant) Grant {
		g.record.Account, g.record.Refused = account, false
		return g
	})
}

// Refuse records that the provider turns away a token that cannot be refreshed.
func (s *Store) Refuse(ctx context.Context, grant Grant) (Grant, error) {
	return s.amend(ctx, grant, func(g Grant) Grant {
		g.record.Refused = true
		return g
	})
}

// read returns ErrReplaced unless the Secret holds the grant with this ID.
func (s *Store) read(ctx context.Context, name string, id binding.Fingerprint) (Grant, *corev1.Secret, error) {
	secret := &corev1.Secret{}
	err := s.secrets.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, secret)
	if apierrors.IsNotFound(err) {
		return Grant{}, nil, ErrReplaced
	}
	if err != nil {
		return Grant{}, nil, fmt.Errorf("reading the grant %s: %w", name, err)
	}
	grant, err := Parse(secret)
	if err != nil || grant.ID() != id {
		return Grant{}, nil, ErrReplaced
	}
	return grant, secret, nil
}

// write succeeds only if nobody has written the Secret since it was read.
func (s *Store) write(ctx context.Context, grant Grant, secret *corev1.Secret) (Grant, error) {
	if err := grant.writeTo(secret); err != nil {
		return Grant{}, err
	}
	if err := s.secrets.Update(ctx, secret); err != nil {
		return Grant{}, fmt.Errorf("writing the grant %s: %w", grant.Name, err)
	}
	return Parse(secret)
}

// amend changes a grant, trying until ctx ends. If its tokens have been refreshed meanwhile, the change is out of date,
// and the newer grant is returned as it is. That also covers a write that succeeded without our hearing of it.
func (s *Store) amend(ctx context.Context, grant Grant, change func(Grant) Grant) (Grant, error) {
	pauses := newPauses()
	for {
		current, secret, err := s.read(ctx, grant.Name, grant.ID())
		if err == nil && current.record.Of == grant.record.Of {
			current, err = s.write(ctx, change(current), secret)
		}
		if err == nil || errors.Is(err, ErrReplaced) || !pause(ctx, pauses) {
			return current, err
		}
	}
}

func newPauses() *wait.Backoff {
	return &wait.Backoff{Duration: 5 * time.Millisecond, Factor: 1.5, Jitter: 0.2, Steps: 100, Cap: time.Second}
}

// pause reports false if ctx ends first.
func pause(ctx context.Context, pauses *wait.Backoff) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pauses.Step()):
		return true
	}
}
