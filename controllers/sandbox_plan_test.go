package controllers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/tokens"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

// switchingTo is a sandbox with GitHub and one MCP server, whose actor was patched at noon.
func switchingTo(actor v1alpha1.Actor) *sandbox {
	return &sandbox{
		identity: &v1alpha1.SandboxIdentity{
			ObjectMeta: metav1.ObjectMeta{UID: "object", Generation: 3},
			Spec:       v1alpha1.SandboxIdentitySpec{Actor: actor, Turn: "m1"},
		},
		progress: &progress{switchingSince: noon, unheardSince: noon},
		pod:      &corev1.Pod{Spec: corev1.PodSpec{InitContainers: []corev1.Container{{Name: v1alpha1.SidecarContainer}}}},
		profile: &v1alpha1.SandboxIdentityProfile{Spec: v1alpha1.SandboxIdentityProfileSpec{
			BindTimeoutSeconds: 5, GitHub: &v1alpha1.GitHubSurface{}, MCPServers: []v1alpha1.MCPServer{{Name: "analytics"}},
		}},
	}
}

func minted(state binding.State, login string) offer {
	token := binding.Issued(binding.NewToken("secret"), noon, noon.Add(time.Hour))
	return offer{provider: "github", key: "key", Answer: tokens.Answer{
		Credential: binding.Credential{State: state, Account: binding.Account{Login: login}, Tokens: []binding.AccessToken{token}},
		AskAgainAt: noon.Add(30 * time.Minute),
	}}
}

func pendingSince(since time.Time) offer {
	return offer{provider: "sso", key: "key", Answer: tokens.Answer{PendingSince: since}}
}

func TestASurfaceIsPendingUntilJustBeforeTheBindTimeoutAndThenLoggedOut(t *testing.T) {
	// A second mint, as after a refresh, does not restart the switch's clock.
	s, offered := switchingTo("bob"), offers{github: minted(binding.User, "bob-gh"), mcp: []offer{pendingSince(noon.Add(3 * time.Second))}}
	wanted, replanAt := plan(s, offered, noon.Add(4*time.Second))
	assert.Equal(t, binding.Pending, wanted.MCP[0].State)
	assert.Equal(t, noon.Add(5*time.Second-settlingMargin), replanAt)

	wanted, replanAt = plan(s, offered, replanAt)
	assert.Equal(t, binding.User, wanted.GitHub.State)
	assert.Equal(t, binding.LoggedOut, wanted.MCP[0].State)
	assert.Equal(t, binding.ProviderUnavailable, wanted.MCP[0].Reason)
	assert.Equal(t, binding.Fingerprint("key"), wanted.MCP[0].Key, "the sidecar needs the key to keep the same actor's token")
	assert.Equal(t, noon.Add(30*time.Minute), replanAt)
}

func TestAnIdentityThatIsNotThePodsBindsNobody(t *testing.T) {
	s := switchingTo("bob")
	s.pod = nil
	wanted, _ := plan(s, offers{github: minted(binding.User, "bob-gh")}, noon)
	assert.Equal(t, Stranger, wanted)
	assert.Empty(t, s.owner().UID)
}

func TestTheAdviceToConnectCanBePastedIntoAShell(t *testing.T) {
	for actor, want := range map[v1alpha1.Actor]string{
		"bob":             "kubectl sbid connect bob github",
		"o'brien; rm -rf": `kubectl sbid connect 'o'"'"'brien; rm -rf' github`,
		"--help":          "kubectl sbid connect -- --help github",
	} {
		assert.Equal(t, "no: run "+want, advise(binding.Failf(binding.NotConnected, "no"), actor, "github"))
	}
	assert.Equal(t, "down", advise(binding.Failf(binding.ProviderUnavailable, "down"), "bob", "github"))
}

func TestOnlyAnAcknowledgedBindingIsReported(t *testing.T) {
	s := switchingTo("bob")
	wanted, _ := plan(s, offers{github: minted(binding.User, "bob-gh"), mcp: []offer{minted(binding.User, "")}}, noon)
	for _, test := range []struct {
		delivery binding.Delivery
		after    time.Duration
		reason   string
	}{
		{binding.Sent, time.Second, ""},
		{binding.Unlinked, time.Second, ""},
		{binding.Sent, 5 * time.Second, v1alpha1.ReasonSidecarUnresponsive},
		{binding.Unlinked, 5 * time.Second, v1alpha1.ReasonSidecarNotLinked},
		{binding.Refused, 0, v1alpha1.ReasonPushFailed},
	} {
		v := judge(s, wanted, binding.Receipt{Delivery: test.delivery}, noon.Add(-time.Hour), noon.Add(test.after))
		assert.Nil(t, v.held, "%+v", test)
		assert.Equal(t, test.reason, v.reason, "%+v", test)
	}
	assert.Equal(t, &wanted, judge(s, wanted, binding.Receipt{Delivery: binding.Acknowledged}, noon, noon).held)
}

func TestAPendingSurfaceIsReportedOnlyIfTheSidecarKeptItsToken(t *testing.T) {
	s := switchingTo("bob")
	wanted, _ := plan(s, offers{github: minted(binding.User, "bob-gh"), mcp: []offer{pendingSince(noon)}}, noon)
	receipt := binding.Receipt{Delivery: binding.Acknowledged}
	assert.Equal(t, verdict{}, judge(s, wanted, receipt, noon, noon))

	kept := minted(binding.User, "").Credential
	kept.Key = "key"
	receipt.Kept = map[binding.SurfaceID]binding.Credential{binding.MCPSurface("analytics"): kept}
	v := judge(s, wanted, receipt, noon, noon)
	require.NotNil(t, v.held)
	assert.Equal(t, binding.User, v.held.MCP[0].State)
	assert.Equal(t, noon.Add(time.Hour), v.judgeAgainAt)
}

func TestReadyIntroducesTheSpeakerInOneSentence(t *testing.T) {
	bot := minted(binding.Bot, "agent[bot]")
	bot.standsInFor = binding.Failf(binding.NotConnected, "no")
	for want, offered := range map[string]offers{
		`You are acting for "b\"ob": on GitHub as bob-gh; signed in to the MCP server analytics.`: {
			github: minted(binding.User, "bob-gh"), mcp: []offer{minted(binding.User, "")},
		},
		`You are acting for "b\"ob": on GitHub as the bot agent[bot]; logged out of the MCP server analytics.`: {
			github: bot, mcp: []offer{refusal("sso", bot.standsInFor)},
		},
	} {
		wanted, _ := plan(switchingTo(`b"ob`), offered, noon)
		assert.Equal(t, want, introduction(wanted))
	}
}

func TestASidecarThatLinksLateGetsTheWholeTimeToAnswerOnce(t *testing.T) {
	s, late := switchingTo("bob"), noon.Add(time.Hour)
	s.progress.inherited = true
	s.progress.note(binding.Unlinked, noon)
	for _, test := range []struct {
		after  time.Duration
		reason string
	}{{0, ""}, {4 * time.Second, ""}, {5 * time.Second, v1alpha1.ReasonSidecarUnresponsive}} {
		s.progress.note(binding.Unlinked, late.Add(test.after))
		s.progress.note(binding.Sent, late.Add(test.after))
		assert.Equal(t, test.reason, judge(s, binding.Binding{}, binding.Receipt{Delivery: binding.Sent}, noon, late.Add(test.after)).reason)
	}
}

func TestAMintForAPodThatStartsLateGetsTheWholeBindTimeout(t *testing.T) {
	s, late := switchingTo("bob"), noon.Add(time.Hour)
	s.identity.Status.ObservedGeneration = s.identity.Generation
	wanted, _ := plan(s, offers{github: pendingSince(late), mcp: []offer{pendingSince(late)}}, late.Add(time.Second))
	assert.Equal(t, binding.Pending, wanted.GitHub.State)
}

func TestAPodThatIsBeingDeletedKeepsItsCredentialsAndConfirmsNothing(t *testing.T) {
	s := switchingTo("bob")
	s.pod.DeletionTimestamp = &metav1.Time{Time: noon}
	wanted, _ := plan(s, offers{github: minted(binding.User, "bob-gh"), mcp: []offer{minted(binding.User, "")}}, noon)
	assert.Equal(t, binding.User, wanted.GitHub.State)
	status := statusOf(s.identity, judge(s, wanted, binding.Receipt{Delivery: binding.Acknowledged}, noon, noon))
	assert.Empty(t, status.Turn)
	assert.Empty(t, notices(s.identity.Status, status))
}

func TestReportingOneSwitchLeavesTheNextUrgent(t *testing.T) {
	var waker Waker
	identity := switchingTo("bob").identity
	waker.hurry(identity)
	waker.calm(client.ObjectKeyFromObject(identity), identity.Generation-1)
	assert.Equal(t, switchPriority, *waker.priority(client.ObjectKeyFromObject(identity)))
	waker.calm(client.ObjectKeyFromObject(identity), identity.Generation)
	assert.Zero(t, *waker.priority(client.ObjectKeyFromObject(identity)))
}
