package controllers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/surfaces"
)

var inheritedSource = surfaces.Source{Key: "key", Revision: "first"}

func keptForAnHour() binding.Receipt {
	kept := minted(binding.User, "bob-gh").Credential
	kept.Key = inheritedSource.Key
	return binding.Receipt{Delivery: binding.Acknowledged, Kept: map[binding.SurfaceID]binding.Credential{binding.GitHubSurface: kept}}
}

func (i *inheritance) coversAt(surface binding.SurfaceID, source surfaces.Source, after time.Duration) bool {
	_, covered := i.covers(surface, source, 3*time.Hour, noon.Add(after))
	return covered
}

// inheritedGitHub is an inheritance whose sidecar has said that it keeps its GitHub token.
func inheritedGitHub(t *testing.T) *inheritance {
	i := &inheritance{presumed: true}
	require.True(t, i.coversAt(binding.GitHubSurface, inheritedSource, time.Hour), "nothing is minted for a sidecar that has yet to answer")
	require.False(t, i.learn(binding.Receipt{Delivery: binding.Sent}))
	require.True(t, i.learn(keptForAnHour()))
	return i
}

func TestAnInheritedTokenIsNotMintedAgainUntilItIsDue(t *testing.T) {
	i := inheritedGitHub(t)
	for _, receipt := range []binding.Receipt{{Delivery: binding.Sent}, {Delivery: binding.Unlinked}, keptForAnHour()} {
		assert.False(t, i.learn(receipt))
		until, covered := i.covers(binding.GitHubSurface, inheritedSource, 3*time.Hour, noon)
		assert.True(t, covered)
		assert.Equal(t, noon.Add(30*time.Minute), until)
	}
	assert.False(t, i.coversAt(binding.GitHubSurface, inheritedSource, 30*time.Minute))
}

func TestAnInheritedTokenCoversOnlyItsOwnSurfaceAndSource(t *testing.T) {
	i := inheritedGitHub(t)
	assert.False(t, i.coversAt(binding.MCPSurface("added"), inheritedSource, 0))
	assert.False(t, i.coversAt(binding.GitHubSurface, surfaces.Source{Key: "other access", Revision: "first"}, 0))
	assert.False(t, i.coversAt(binding.GitHubSurface, surfaces.Source{Key: "key", Revision: "a new secret"}, 0))
}

func TestAnInheritedTokenThatIsLostOrRefusedIsMintedAtOnce(t *testing.T) {
	doubted := keptForAnHour()
	doubted.Doubted = true
	for name, receipt := range map[string]binding.Receipt{
		"the sidecar restarted": {Delivery: binding.Acknowledged}, "it refuses the push": {Delivery: binding.Refused}, "a server answered 401": doubted,
	} {
		i := inheritedGitHub(t)
		assert.True(t, i.learn(receipt), name)
		assert.False(t, i.learn(keptForAnHour()), name)
		assert.False(t, i.coversAt(binding.GitHubSurface, inheritedSource, 0), name)
	}
}
