package podspec_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sandbox-identity/sandbox-identity/internal/podspec"
)

func TestAListIsExtendedOnceAndAnyOtherVariableReplaced(t *testing.T) {
	t.Parallel()
	list := podspec.Variable{Value: "127.0.0.1", Separator: ","}
	for existing, want := range map[string]string{
		"":               "127.0.0.1",
		"127.0.0.1":      "127.0.0.1",
		"corp":           "corp,127.0.0.1",
		"corp,127.0.0.1": "corp,127.0.0.1",
		"x127.0.0.1":     "x127.0.0.1,127.0.0.1",
	} {
		assert.Equal(t, want, list.Over(existing))
	}
	assert.Equal(t, "new", podspec.Variable{Value: "new"}.Over("old"))
}

func TestGitReadsTheIncludedFileLastFromAnyFolder(t *testing.T) {
	t.Parallel()
	layout := podspec.Layout{Dir: filepath.Join(t.TempDir(), `it's a "folder"`), Port: 7600}
	require.NoError(t, os.Mkdir(layout.Dir, 0o700))
	require.NoError(t, os.WriteFile(layout.Path(podspec.GitConfigFile), []byte("[user]\nname = Bob\n"), 0o600))
	existing := map[string]string{"GIT_CONFIG_PARAMETERS": "'user.name=Alice'"}

	git := exec.CommandContext(t.Context(), "git", "config", "--get-all", "user.name")
	git.Dir, git.Env = layout.Dir, []string{"GIT_CONFIG_NOSYSTEM=1"}
	for _, variable := range layout.Variables() {
		git.Env = append(git.Env, variable.Name+"="+variable.Over(existing[variable.Name]))
	}
	names, err := git.CombinedOutput()
	require.NoError(t, err, "%s", names)
	assert.Equal(t, "Alice\nBob\n", string(names))
}

func TestTheAddressesInAPodAreTheDocumentedOnes(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "http://127.0.0.1:7600/mcp/analytics", podspec.InPod.MCPURL("analytics"))
	assert.Contains(t, podspec.InPod.Variables(), podspec.Variable{Name: "GITHUB_API_URL", Value: "http://127.0.0.1:7600/api/v3"})
}
