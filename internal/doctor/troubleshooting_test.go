package doctor

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// reasons returns the string constants of a package that have the type Reason, or whose name starts with it.
func reasons(t *testing.T, dir string) (found []string) {
	files, err := filepath.Glob(filepath.Join("..", "..", dir, "*.go"))
	require.NoError(t, err)
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || len(spec.Values) != 1 {
				continue
			}
			kind, _ := spec.Type.(*ast.Ident)
			literal, _ := spec.Values[0].(*ast.BasicLit)
			if literal != nil && (kind.String() == "Reason" || strings.HasPrefix(spec.Names[0].Name, "Reason")) {
				reason, err := strconv.Unquote(literal.Value)
				require.NoError(t, err)
				found = append(found, reason)
			}
		}
	}
	require.NotEmpty(t, found, dir)
	return found
}

// The doctor sends people to that page for any reason that it has no advice for.
func TestTroubleshootingHasARowForEveryReason(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/troubleshooting.md")
	require.NoError(t, err)
	for _, reason := range append(reasons(t, "api/v1alpha1"), reasons(t, "internal/binding")...) {
		assert.True(t, strings.Contains(string(page), "\n| `"+reason+"` |"), "docs/troubleshooting.md needs a row for %s", reason)
	}
}
