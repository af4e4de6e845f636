package controllers

import (
	"crypto/rand"
	"crypto/rsa"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/keyutil"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

func withAgent(t *testing.T) (*sandbox, offers) {
	t.Parallel()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	encoded, err := keyutil.MarshalPrivateKeyToPEM(key)
	require.NoError(t, err)
	s, prefix := switchingTo("bob"), v1alpha1.AgentAnnotationPrefix
	s.profile.Spec.Agent = &v1alpha1.Agent{Type: v1alpha1.AgentPostHog, Port: 3001}
	s.agentSecret = &corev1.Secret{Data: map[string][]byte{v1alpha1.PrivateKeyKey: encoded}}
	s.pod.Annotations = map[string]string{prefix + "team-id": "7", prefix + "task-id": "task", prefix + "run-id": "run"}
	return s, offers{github: minted(binding.User, "bob-gh"), mcp: []offer{minted(binding.User, "")}}
}

func TestTheAgentsTokenIsRenewedOnATimerOnlyWhileATurnHoldsTheSwitch(t *testing.T) {
	s, offered := withAgent(t)
	first, replanAt := plan(s, offered, noon)
	require.False(t, first.Agent.Token.IsZero())
	same, _ := plan(s, offered, noon.Add(time.Minute))
	assert.Equal(t, first, same, "an equal binding is not pushed")

	receipt := binding.Receipt{Delivery: binding.Acknowledged, Handover: binding.Handover{Reason: binding.Refreshed}}
	assert.Greater(t, binding.Earliest(replanAt, judge(s, first, receipt, noon, noon).judgeAgainAt).Sub(noon), agentTokenLife)

	receipt.Handover.Reason = binding.TurnInFlight
	waiting := judge(s, first, receipt, noon, noon)
	assert.Equal(t, verdict{reason: "TurnInFlight", judgeAgainAt: noon.Add(agentTokenLife / 2)}, waiting)
	renewed, _ := plan(s, offered, waiting.judgeAgainAt)
	assert.NotEqual(t, first.Agent.Token, renewed.Agent.Token)
}

func TestASidecarThatKnowsNoAgentsIsReadyAndSaysSo(t *testing.T) {
	s, offered := withAgent(t)
	wanted, _ := plan(s, offered, noon)
	status := statusOf(s.identity, judge(s, wanted, binding.Receipt{Delivery: binding.Acknowledged}, noon, noon))
	assert.True(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))
	assert.EqualValues(t, binding.AgentUnsupported, meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionAgentRefreshed).Reason)
}

func TestNothingIsSignedForABadAnnotationOrKey(t *testing.T) {
	s, _ := withAgent(t)
	refusal := func() string {
		agent := planAgent(s, noon)
		require.True(t, agent.Token.IsZero())
		require.Equal(t, binding.AgentMisconfigured, agent.Failure.Reason)
		return agent.Failure.Message
	}
	for _, bad := range [][2]string{{"run-id", strings.Repeat("r", 254)}, {"task-id", ""}, {"team-id", "-7"}} {
		s.pod.Annotations[v1alpha1.AgentAnnotationPrefix+bad[0]] = bad[1]
		assert.Contains(t, refusal(), v1alpha1.AgentAnnotationPrefix+bad[0])
	}
	elliptic, err := keyutil.MakeEllipticPrivateKeyPEM()
	require.NoError(t, err)
	s.agentSecret.Data[v1alpha1.PrivateKeyKey] = elliptic
	assert.Contains(t, refusal(), "RSA key")
}

func TestTheAgentsKeyIsReadAsAWindowsEditorSavesIt(t *testing.T) {
	s, _ := withAgent(t)
	clean := string(s.agentSecret.Data[v1alpha1.PrivateKeyKey])
	s.agentSecret.Data[v1alpha1.PrivateKeyKey] = []byte("\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"))
	agent := planAgent(s, noon)
	require.Nil(t, agent.Failure)
	assert.False(t, agent.Token.IsZero())
}
