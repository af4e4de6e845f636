package gate

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOverridesAreDroppedInEitherSpelling(t *testing.T) {
	t.Parallel()
	header := http.Header{"X-Http-Method-Override": {"TRACE"}, "X_forwarded_host": {"other.test"}, "X-Project": {"1"}}
	DropOverrides(header)
	assert.Equal(t, http.Header{"X-Project": {"1"}}, header)
}
