package githubproxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/budget"
	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/inbound"
)

func TestAnAnswerHoldsOnlyTheRoomThatItNeeds(t *testing.T) {
	t.Parallel()
	byID, err := lru.New[string, string](maxIDs)
	require.NoError(t, err)
	shared := semaphore.NewWeighted(maxBuffered)
	learn := func(text string) *budget.Claim {
		held := budget.ClaimOn(shared)
		response := &http.Response{Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(text))}
		require.NoError(t, owners{byID}.learn("acme", response, held))
		passed, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Equal(t, text, string(passed))
		return held
	}
	var used int64
	for i := range inbound.MaxConnections {
		text := fmt.Sprintf(`{"id":"R_%d"}`, i)
		require.EqualValues(t, len(text), learn(text).Size())
		used += int64(len(text))
	}
	assert.Equal(t, inbound.MaxConnections, byID.Len())

	others := budget.ClaimOn(shared)
	require.True(t, others.Resize(maxBuffered-used-scanStep))
	large := `[{"id":"early"},` + strings.Repeat(" ", 2*scanStep) + `{"id":"late"}]`
	learn(large)
	assert.True(t, byID.Contains("early"))
	assert.False(t, byID.Contains("late"))
	others.Release()
	learn(large)
	assert.True(t, byID.Contains("late"))
}
