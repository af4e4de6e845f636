package link

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/link/linkpb"
)

func fullBinding(now time.Time) binding.Binding {
	credential := binding.Credential{
		State: binding.Bot, Reason: binding.NotConnected, Message: "connect", Key: "key",
		Account: binding.Account{Login: "bot", Name: "O'Bot\n", Email: "bot@example.test"},
		Tokens: []binding.AccessToken{
			{Owner: "acme", Token: binding.NewToken("one"), IssuedAt: now.Add(-time.Minute), ExpiresAt: now.Add(time.Hour)},
			{Owner: "expires now", Token: binding.NewToken("two"), IssuedAt: now, ExpiresAt: now},
			{Owner: "never expires", Token: binding.NewToken("three"), IssuedAt: now},
		},
	}
	return binding.Binding{
		ObjectUID: "object", Generation: 7, Actor: "田中", Turn: "m1", OfflineGrace: time.Minute,
		Withheld: binding.Failf(binding.ProfileNotFound, "gone"),
		Agent: &binding.Agent{
			Type: "PostHog", Port: 3001, Token: binding.NewToken("jwt"), Patience: time.Second,
			Failure: binding.Failf(binding.AgentMisconfigured, "no key"),
		},
		GitHub: &binding.GitHub{Site: binding.Site{Web: "web", API: "api", GraphQL: "graphql", Uploads: "uploads"}, Credential: credential},
		MCP:    []binding.MCPServer{{Name: "a", URL: "url", Headers: []binding.Header{{Name: "x", Value: "1"}}, Credential: credential}},
	}
}

func TestABindingArrivesWholeWithItsLifetimesOnTheReceiversClock(t *testing.T) {
	manager := time.Unix(1_800_000_000, 0)
	sidecar := manager.Add(-3 * time.Hour)
	encoded, err := proto.Marshal(encodePush(1, fullBinding(manager), manager))
	require.NoError(t, err)
	push := &linkpb.Push{}
	require.NoError(t, proto.Unmarshal(encoded, push))
	assert.Equal(t, fullBinding(sidecar), decodePush(push, sidecar))
}

func TestTheTimeOnTheWireDoesNotMoveAKeptTokensTimes(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	held := fullBinding(now)
	kept := decodeKept(encodeKept(binding.Binding{}, held, now.Add(time.Minute))["github"], now.Add(time.Minute+300*time.Millisecond))
	for i, token := range held.GitHub.Tokens {
		token.Token, token.Owner = binding.Token{}, ""
		assert.Equal(t, token, kept.Tokens[i])
	}
}
