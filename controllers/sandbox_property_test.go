package controllers

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/tokens"
)

// situation is one random input of plan, in the middle of a switch that began at noon.
type situation struct {
	*sandbox
	offered offers
	now     time.Time
	random  *rand.Rand
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func forAllSituations(t *testing.T, property func(situation)) {
	t.Parallel()
	var seed uint64
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("seed:", seed)
		}
	})
	for seed = range 3000 {
		random := rand.New(rand.NewPCG(seed, 0))
		s := situation{sandbox: switchingTo(oneOf[v1alpha1.Actor](random, "alice", "-b\"ob\n")), random: random}
		s.now = noon.Add(time.Duration(random.Int64N(int64(8 * time.Second))))
		s.profile.Spec.BindTimeoutSeconds, s.profile.Spec.MCPServers = 1+random.Int32N(6), nil
		s.offered.github = s.someOffer("github", true)
		for i := range random.IntN(4) {
			name := fmt.Sprint("server-", i)
			s.profile.Spec.MCPServers = append(s.profile.Spec.MCPServers, v1alpha1.MCPServer{Name: name})
			s.offered.mcp = append(s.offered.mcp, s.someOffer(name, false))
		}
		switch random.IntN(12) {
		case 0:
			s.pod, s.profile = nil, nil
		case 1:
			s.profile, s.withheld = nil, binding.Failf(binding.ProfileNotFound, "no profile")
		case 2:
			s.profile.Spec.GitHub = nil
		case 3:
			s.pod.DeletionTimestamp = &metav1.Time{Time: noon}
		case 4:
			s.pod.Status.Phase = corev1.PodFailed
		}
		property(s)
	}
}

// someOffer has a key and a token that name the surface.
func (s situation) someOffer(surface string, mayBeBot bool) offer {
	o, state := offer{provider: surface, key: binding.Fingerprint(surface)}, binding.User
	if mayBeBot && s.random.IntN(3) == 0 {
		o.standsInFor, state = binding.Failf(binding.NotConnected, "not connected"), binding.Bot
	}
	later := oneOf(s.random, time.Time{}, s.now.Add(time.Duration(1+s.random.IntN(10_000))*time.Millisecond))
	switch s.random.IntN(3) {
	case 0:
		o.Answer = tokens.Answer{PendingSince: s.now.Add(-time.Duration(s.random.IntN(7000)) * time.Millisecond)}
	case 1:
		o.Answer = tokens.Answer{AskAgainAt: later, Failure: binding.Failf(oneOf(s.random, binding.GrantRevoked, binding.ProviderUnavailable, binding.Denied), "no")}
	default:
		token := binding.Issued(binding.NewToken(surface), noon, noon.Add(time.Hour))
		o.Answer = tokens.Answer{AskAgainAt: later, Credential: binding.Credential{State: state, Tokens: []binding.AccessToken{token}}}
	}
	return o
}

func (s situation) offerFor(id binding.SurfaceID) offer {
	for _, o := range s.offered.mcp {
		if binding.MCPSurface(o.provider) == id {
			return o
		}
	}
	return s.offered.github
}

func TestAPlanNamesTheSpecsActorAndGivesEachSurfaceOnlyItsOwnOffer(t *testing.T) {
	forAllSituations(t, func(s situation) {
		wanted, _ := plan(s.sandbox, s.offered, s.now)
		if s.pod == nil {
			require.Equal(t, Stranger, wanted)
			return
		}
		require.Equal(t, []any{string(s.identity.Spec.Actor), s.identity.Spec.Turn, s.identity.Generation}, []any{wanted.Actor, wanted.Turn, wanted.Generation})
		if s.profile == nil {
			require.NotNil(t, wanted.Withheld)
			require.Empty(t, wanted.Credentials())
			return
		}
		require.Len(t, wanted.MCP, len(s.profile.Spec.MCPServers))
		require.Equal(t, s.profile.Spec.GitHub == nil, wanted.GitHub == nil)
		for id, credential := range wanted.Surfaces() {
			o := s.offerFor(id)
			require.Equal(t, o.key, credential.Key)
			require.Equal(t, o.Credential.Tokens, credential.Tokens)
			require.Equal(t, credential.State == binding.User || credential.State == binding.Bot, len(credential.Tokens) > 0)
			require.Equal(t, credential.State == binding.Bot || credential.State == binding.LoggedOut, credential.Reason != "" && credential.Message != "")
		}
	})
}

func TestAPlanHoldsUntilItsTimerAndLeavesNothingPendingAtTheBindTimeout(t *testing.T) {
	forAllSituations(t, func(s situation) {
		wanted, replanAt := plan(s.sandbox, s.offered, s.now)
		justBefore := s.now.Add(time.Hour)
		if !replanAt.IsZero() {
			require.True(t, replanAt.After(s.now), "the reconciler would spin")
			justBefore = replanAt.Add(-1)
		}
		unchanged, _ := plan(s.sandbox, s.offered, justBefore)
		require.Equal(t, wanted, unchanged)
		for id, credential := range wanted.Surfaces() {
			if credential.State == binding.Pending {
				require.False(t, replanAt.IsZero())
				require.True(t, replanAt.Before(noon.Add(s.bindTimeout())))
			} else if due := s.offerFor(id).AskAgainAt; !due.IsZero() {
				require.False(t, replanAt.IsZero() || replanAt.After(due), "a rotation or a retry would be missed")
			}
		}
	})
}

// Here the sidecar's side is Binding.Over, on whatever it held before, and the acknowledgement what it then keeps.
func TestAStatusConfirmsOnlyWhatTheSidecarHolds(t *testing.T) {
	forAllSituations(t, func(s situation) {
		wanted, _ := plan(s.sandbox, s.offered, s.now)
		before := wanted.With(binding.Credential{})
		before.Actor = oneOf(s.random, wanted.Actor, "mallory")
		for id, credential := range before.Surfaces() {
			token := binding.Issued(binding.NewToken("of "+before.Actor), noon.Add(-time.Hour), noon.Add(oneOf(s.random, 0, time.Hour)))
			*credential = binding.Credential{State: binding.User, Key: oneOf(s.random, s.offerFor(id).key, "other"), Tokens: []binding.AccessToken{token}}
		}
		held := wanted.Over(before, s.now)
		receipt := binding.Receipt{
			Delivery: oneOf(s.random, binding.Acknowledged, binding.Acknowledged, binding.Sent, binding.Unlinked, binding.Refused),
			Kept:     map[binding.SurfaceID]binding.Credential{},
		}
		for id, credential := range held.Surfaces() {
			if len(credential.Tokens) > 0 && len(wanted.Credentials()[id].Tokens) == 0 {
				require.NotEqual(t, "mallory", before.Actor, "another actor's token was kept")
				receipt.Kept[id] = *credential
			}
		}

		v := judge(s.sandbox, wanted, receipt, noon, s.now)
		if v.held == nil && v.reason == "" {
			require.True(t, s.now.Before(noon.Add(s.bindTimeout())), "a switch was left unsettled")
			return
		}
		status := statusOf(s.identity, v)
		if !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) {
			require.Equal(t, v1alpha1.SandboxIdentityStatus{ObservedGeneration: s.identity.Generation, Conditions: status.Conditions}, status)
			return
		}
		require.Equal(t, binding.Acknowledged, receipt.Delivery)
		require.True(t, s.pod.DeletionTimestamp == nil && !finished(s.pod))
		require.Equal(t, []string{held.Actor, held.Turn}, []string{string(status.Actor), status.Turn})
		if held.GitHub != nil {
			require.Equal(t, surfaceStatus(held.GitHub.Credential), status.GitHub.SurfaceStatus)
		}
		for i, server := range held.MCP {
			require.NotEqual(t, binding.Pending, server.State)
			require.Equal(t, surfaceStatus(server.Credential), status.MCP.Servers[i].SurfaceStatus)
		}
	})
}
