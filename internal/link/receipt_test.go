package link

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/link/linkpb"
)

// awaiting has a pending GitHub, and an MCP server with a token.
var awaiting = binding.Binding{
	GitHub: &binding.GitHub{Credential: binding.Credential{State: binding.Pending, Key: "key"}},
	MCP:    []binding.MCPServer{{Name: "a", Credential: binding.Credential{State: binding.User, Key: "key", Tokens: make([]binding.AccessToken, 1)}}},
	Agent:  &binding.Agent{},
}

func keeping(surface string, change func(*linkpb.Credential)) *linkpb.Acknowledgement {
	kept := &linkpb.Credential{State: "User", Key: "key", Login: "bob-gh", Tokens: []*linkpb.AccessToken{{Token: "secret"}}}
	change(kept)
	return &linkpb.Acknowledgement{Kept: map[string]*linkpb.Credential{surface: kept}}
}

var nonsense = map[string]*linkpb.Acknowledgement{
	"an unknown surface":     keeping("mcp/b", func(*linkpb.Credential) {}),
	"a surface with a token": keeping("mcp/a", func(*linkpb.Credential) {}),
	"another's key":          keeping("github", func(c *linkpb.Credential) { c.Key = "alice's" }),
	"an unknown state":       keeping("github", func(c *linkpb.Credential) { c.State = "Admin" }),
	"a reason of words":      keeping("github", func(c *linkpb.Credential) { c.Reason = "no reason" }),
	"a long login":           keeping("github", func(c *linkpb.Credential) { c.Login = strings.Repeat("x", maxGitHubLogin+1) }),
	"no token":               keeping("github", func(c *linkpb.Credential) { c.Tokens = nil }),
	"an agent's long reason": {Handover: &linkpb.Handover{Reason: strings.Repeat("X", 65)}},
	"a long error":           {Error: strings.Repeat("é", 2*maxText)},
}

func TestAnImpossibleAcknowledgementConfirmsNothing(t *testing.T) {
	require.Equal(t, binding.Acknowledged, decodeReceipt(keeping("github", func(*linkpb.Credential) {}), awaiting, time.Now()).Delivery)
	for name, acknowledgement := range nonsense {
		assert.Equal(t, binding.Refused, decodeReceipt(acknowledgement, awaiting, time.Now()).Delivery, name)
	}
}

func TestAnMCPAccountMayBeLongerThanAGitHubLogin(t *testing.T) {
	pushed := binding.Binding{MCP: []binding.MCPServer{{Name: "a", Credential: awaiting.GitHub.Credential}}}
	long := keeping("mcp/a", func(c *linkpb.Credential) { c.Login = strings.Repeat("x", 253) })
	assert.Equal(t, binding.Acknowledged, decodeReceipt(long, pushed, time.Now()).Delivery)
}

func FuzzAReceiptFitsAStatus(f *testing.F) {
	for _, seed := range []*linkpb.Acknowledgement{keeping("github", func(*linkpb.Credential) {}), nonsense["a long error"], nonsense["an unknown state"]} {
		encoded, err := proto.Marshal(seed)
		require.NoError(f, err)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		acknowledgement := &linkpb.Acknowledgement{}
		if proto.Unmarshal(encoded, acknowledgement) != nil {
			return
		}
		receipt := decodeReceipt(acknowledgement, awaiting, time.Now())
		texts := []string{receipt.Error, receipt.Handover.Message}
		for id, kept := range receipt.Kept {
			assert.Equal(t, binding.GitHubSurface, id)
			assert.Contains(t, []binding.State{binding.User, binding.Bot}, kept.State)
			for _, token := range kept.Tokens {
				assert.True(t, token.Token.IsZero())
				_, err := token.ExpiresAt.MarshalJSON()
				assert.NoError(t, err)
			}
			texts = append(texts, kept.Message, kept.Account.Login)
		}
		for _, text := range texts {
			assert.LessOrEqual(t, utf8.RuneCountInString(text), maxText)
		}
	})
}
