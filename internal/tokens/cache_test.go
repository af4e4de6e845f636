package tokens

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// fixture is a cache and one provider, on synctest's clock. The provider takes a second, and its tokens live an hour.
type fixture struct {
	*Cache[string]
	request Request

	mu       sync.Mutex
	mints    int
	err      error
	life     time.Duration
	rejected []binding.Token
	woken    []string
}

func run(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{life: time.Hour}
		f.Cache = New(t.Context(), func(waiter string) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.woken = append(f.woken, waiter)
		})
		f.request = Request{Key: "key", MaxAge: 3 * time.Hour, Mint: f.mint}
		test(t, f)
	})
}

func (f *fixture) mint(ctx context.Context, _ time.Duration, rejected binding.Token) (binding.Credential, error) {
	select {
	case <-ctx.Done():
		return binding.Credential{}, ctx.Err()
	case <-time.After(time.Second):
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mints++
	f.rejected = append(f.rejected, rejected)
	token := binding.Issued(binding.NewToken(fmt.Sprint("token-", f.mints)), time.Now(), time.Now().Add(f.life))
	return binding.Credential{State: binding.User, Tokens: []binding.AccessToken{token}}, f.err
}

func (f *fixture) failWith(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = err
}

// settled asks, lets any mint finish, and asks again.
func (f *fixture) settled() Answer {
	f.Get(f.request, "sandbox")
	pass(time.Second)
	return f.Get(f.request, "sandbox")
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func tokenOf(answer Answer) string {
	if len(answer.Credential.Tokens) == 0 {
		return ""
	}
	return answer.Credential.Tokens[0].Token.Reveal()
}

func TestSandboxesShareOneMintAndAreAllWoken(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		start := time.Now()
		for _, sandbox := range []string{"a", "b", "b"} {
			assert.Equal(t, Answer{PendingSince: start}, f.Get(f.request, sandbox))
		}
		pass(time.Second)
		assert.ElementsMatch(t, []string{"a", "b"}, f.woken)
		answer := f.Get(f.request, "c")
		assert.Equal(t, "token-1", tokenOf(answer))
		assert.Equal(t, f.request.Key, answer.Credential.Key)
		assert.Equal(t, 1, f.mints)
	})
}

func TestATokenIsMintedAgainWhenItIsDueAndNotBefore(t *testing.T) {
	for maxAge, due := range map[time.Duration]time.Duration{3 * time.Hour: 30 * time.Minute, time.Minute: time.Minute} {
		run(t, func(t *testing.T, f *fixture) {
			f.request.MaxAge = maxAge
			assert.Equal(t, due, time.Until(f.settled().AskAgainAt))
			pass(due - 2*time.Second)
			assert.Equal(t, "token-1", tokenOf(f.settled()))
			pass(time.Second)
			assert.Equal(t, "token-2", tokenOf(f.settled()))
		})
	}
}

func TestAFixedTokenIsNotRotated(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.request.Fixed, f.request.MaxAge = true, time.Second
		assert.Equal(t, time.Hour, time.Until(f.settled().AskAgainAt))
		pass(59 * time.Minute)
		assert.Equal(t, "token-1", tokenOf(f.settled()))
	})
}

func TestANewRevisionIsMintedAtOnceEvenAfterAFailure(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.failWith(&binding.Failure{Reason: binding.ProviderMisconfigured, RetryAfter: time.Hour})
		require.NotNil(t, f.settled().Failure)
		f.failWith(nil)
		f.request.Revision = "mended"
		assert.Equal(t, "token-2", tokenOf(f.settled()))
	})
}

func TestAPassingFailureKeepsAnUnexpiredTokenAndAnyOtherDropsIt(t *testing.T) {
	for err, want := range map[error]string{errors.New("timeout"): "token-1", binding.Failf(binding.GrantRevoked, "revoked"): ""} {
		run(t, func(t *testing.T, f *fixture) {
			f.settled()
			f.failWith(err)
			pass(30 * time.Minute)
			assert.Equal(t, want, tokenOf(f.settled()))
			pass(30 * time.Minute)
			assert.Equal(t, binding.FailureOf(err), f.settled().Failure)
		})
	}
}

func TestRetriesBackOffAreNeverPendingAndHeal(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.failWith(errors.New("first words"))
		answer := f.settled()
		f.failWith(errors.New("other words"))
		var pauses []time.Duration
		for range 8 {
			pauses = append(pauses, time.Until(answer.AskAgainAt))
			pass(time.Until(answer.AskAgainAt))
			assert.Equal(t, "first words", f.Get(f.request, "sandbox").Failure.Message)
			answer = f.settled()
		}
		s := time.Second
		assert.Equal(t, []time.Duration{s / 2, s, 2 * s, 4 * s, 8 * s, 16 * s, 30 * s, 30 * s}, pauses)
		f.failWith(nil)
		pass(time.Until(answer.AskAgainAt))
		assert.Equal(t, "token-10", tokenOf(f.settled()))
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.failWith(&binding.Failure{Reason: binding.ProviderUnavailable, RetryAfter: 10 * time.Minute})
		assert.Equal(t, 10*time.Minute, time.Until(f.settled().AskAgainAt))
		pass(9 * time.Minute)
		f.settled()
		assert.Equal(t, 1, f.mints)
	})
}

func TestATokenThatIsBornExpiredIsAFailure(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.life = 0
		assert.ErrorContains(t, f.settled().Failure, "already expired")
	})
}

func TestRejectionsForceOneMintInFiveMinutes(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		rejectHeld := func() string {
			f.Reject(f.settled().Credential.Tokens[0].Token.Fingerprint(), "sandbox")
			return tokenOf(f.settled())
		}
		f.Reject(binding.NewToken("never issued").Fingerprint(), "sandbox")
		assert.Equal(t, "token-2", rejectHeld())
		assert.Equal(t, "token-2", rejectHeld())
		pass(5 * time.Minute)
		assert.Equal(t, "token-3", rejectHeld())
		assert.Equal(t, []binding.Token{{}, binding.NewToken("token-1"), binding.NewToken("token-2")}, f.rejected)
	})
}

func TestTokensThatNobodyAsksForAreDropped(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.settled()
		pass(2 * time.Hour)
		f.request.Key = "other"
		f.settled()
		assert.Len(t, f.entries, 1)
	})
}

func TestEverySandboxHearsWhenAnothersRejectionEndsTheirToken(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		token := f.settled().Credential.Tokens[0].Token
		f.Get(f.request, "idle")
		f.failWith(binding.Failf(binding.AccessRefused, "offboarded"))
		f.Reject(token.Fingerprint(), "sandbox")
		f.settled()
		assert.Contains(t, f.woken, "idle")
	})
}

func TestAnOldFailureIsNotReportedToWhoeverComesBackLater(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.failWith(errors.New("down"))
		require.NotNil(t, f.settled().Failure)
		pass(time.Minute)
		assert.Equal(t, Answer{PendingSince: time.Now()}, f.Get(f.request, "sandbox"))
	})
}

func TestOnlyASandboxThatUsesATokenCanRejectIt(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.Get(f.request, "former")
		token := f.settled().Credential.Tokens[0].Token
		f.Done("former")
		f.Get(Request{Key: "other", Mint: f.mint}, "former")
		f.Done("former")
		f.Reject(token.Fingerprint(), "former")
		f.Reject(token.Fingerprint(), "unknown")
		assert.Equal(t, "token-1", tokenOf(f.settled()))
	})
}

func TestASandboxThatAsksForNothingIsForgotten(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.Get(f.request, "gone")
		f.Done("gone")
		f.Done("gone")
		pass(time.Second)
		assert.Empty(t, f.woken)
		assert.Empty(t, f.interests)
		assert.True(t, f.Has(f.request))
	})
}
