package v1alpha1_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
)

func TestAPlainActorIsSpelledInItsConnectionName(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "carol.github", v1alpha1.ConnectionName("carol", "github"))
	assert.Regexp(t, `^o-brien-x-example-com--[0-9a-f]{20}\.github$`, v1alpha1.ConnectionName("o'brien+x@example.com", "github"))
}

func TestEveryPairGetsAValidConnectionNameOfItsOwn(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("a", 252)
	disguise, _, _ := strings.Cut(v1alpha1.ConnectionName("Bob", "c"), ".")
	actors := []string{
		"bob", "Bob", disguise, "U024BE7LH", "u024be7lh", "a", "a.b", "a-b", "a--b", "a b", "-", "actor", "李雷", "韩梅梅",
		"\u212a", "k", long + "a", long + "b", strings.Repeat("a-", 126) + "a", strings.Repeat("é", 253),
	}
	owners := map[string][2]string{}
	for _, actor := range actors {
		for _, provider := range []string{"c", "b.c", "b-c", long + "a", long + "b", strings.Repeat("a.", 126) + "a"} {
			name := v1alpha1.ConnectionName(actor, provider)
			assert.Empty(t, validation.IsDNS1123Subdomain(name), name)
			assert.NotContains(t, owners, name, "%q at %q", actor, provider)
			owners[name] = [2]string{actor, provider}
		}
	}
}
