package controllers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

func keptForAnHour() binding.Receipt {
	kept := minted(binding.User, "bob-gh").Credential
	kept.Key = "key"
	return binding.Receipt{Delivery: binding.Acknowledged, Kept: map[binding.SurfaceID]binding.Credential{binding.GitHubSurface: kept}}
}

func (i *inheritance) coversAt(key binding.Fingerprint, after time.Duration) bool {
	_, covered := i.covers(key, 3*time.Hour, noon.Add(after))
	return covered
}

func TestAnInheritedTokenIsNotMintedAgainUntilItIsDue(t *testing.T) {
	i := inheritance{presumed: true}
	assert.False(t, i.learn(binding.Receipt{Delivery: binding.Sent}))
	assert.True(t, i.coversAt("any", time.Hour), "nothing is minted for a sidecar that has yet to answer")

	assert.True(t, i.learn(keptForAnHour()))
	assert.False(t, i.coversAt("another", 0))
	until, covered := i.covers("key", 3*time.Hour, noon)
	assert.True(t, covered)
	assert.Equal(t, noon.Add(30*time.Minute), until)
	assert.False(t, i.coversAt("key", 30*time.Minute))

	for _, receipt := range []binding.Receipt{{Delivery: binding.Sent}, {Delivery: binding.Unlinked}, keptForAnHour()} {
		assert.False(t, i.learn(receipt))
		assert.True(t, i.coversAt("key", 0))
	}
}

func TestAnInheritedTokenThatIsLostOrRefusedIsMintedAtOnce(t *testing.T) {
	doubted := keptForAnHour()
	doubted.Doubted = true
	for name, receipt := range map[string]binding.Receipt{
		"the sidecar restarted": {Delivery: binding.Acknowledged}, "it refuses the push": {Delivery: binding.Refused}, "a server answered 401": doubted,
	} {
		i := inheritance{presumed: true}
		i.learn(keptForAnHour())
		assert.True(t, i.learn(receipt), name)
		assert.False(t, i.learn(keptForAnHour()), name)
		assert.False(t, i.coversAt("key", 0), name)
	}
}
