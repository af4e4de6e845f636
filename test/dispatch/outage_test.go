package dispatch_test

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/dispatch"
	"github.com/sandbox-identity/sandbox-identity/test/rig"
	"github.com/sandbox-identity/sandbox-identity/test/rig/rigtest"
)

// expiredWatch is the API server's answer to a watch from a version that it no longer has.
func expiredWatch() (*http.Response, error) {
	const event = `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","message":"too old resource version","reason":"Expired","code":410}}`
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(event))}, nil
}

func TestBindSurvivesAWatchThatExpires(t *testing.T) {
	f := newFixture(t)
	sandbox := f.sandbox("sb")
	dispatcher, wire := f.dispatcher()
	_, err := dispatcher.Bind(t.Context(), as("alice", sandbox))
	require.NoError(t, err)

	wire.once("WATCH", func(func() (*http.Response, error)) (*http.Response, error) { return expiredWatch() })
	wire.cutWatches()
	for _, actor := range []string{"bob", "carol"} {
		_, err = dispatcher.Bind(t.Context(), as(actor, sandbox))
		require.NoError(t, err)
		assert.Equal(t, actor, held(t, sandbox).Actor)
	}
	assert.Greater(t, wire.count("GET"), 1, "it did not list again")
}

// A manager exits when it loses its lease, so here the test writes the status.
func TestBindSurvivesARestartOfTheAPIServer(t *testing.T) {
	t.Parallel()
	cluster := &envtest.Environment{
		CRDDirectoryPaths:     []string{filepath.Join(rigtest.Shared().Root, "config", "crd", "sandboxidentity.dev_sandboxidentities.yaml")},
		BinaryAssetsDirectory: rigtest.Shared().Tools(), UseExistingCluster: new(false),
		ControlPlaneStartTimeout: 2 * rig.Patience, ControlPlaneStopTimeout: rig.Patience,
	}
	server := cluster.ControlPlane.GetAPIServer()
	server.CertDir = t.TempDir()
	server.Configure().Set("shutdown-watch-termination-grace-period", "1s")
	config, err := cluster.Start()
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	require.NoError(t, err)
	admin, err := rig.NewClient(config)
	require.NoError(t, err)
	identity := &v1alpha1.SandboxIdentity{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "sb"},
		Spec:       v1alpha1.SandboxIdentitySpec{ProfileRef: v1alpha1.Reference{Name: "default"}},
	}
	require.NoError(t, admin.Create(t.Context(), identity))
	dispatcher, _ := newDispatcher(t, config, dispatch.Options{Timeout: 3 * rig.Patience})

	bindAcross := func(actor v1alpha1.Actor, event func()) {
		result := background(func() (*dispatch.Binding, error) {
			return dispatcher.Bind(t.Context(), dispatch.Request{Namespace: "default", Pod: "sb", Actor: string(actor)})
		})
		event()
		rigtest.Eventually(t, func(c *assert.CollectT) {
			require.NoError(c, admin.Get(t.Context(), client.ObjectKeyFromObject(identity), identity))
			require.Equal(c, actor, identity.Spec.Actor)
			identity.Status = v1alpha1.SandboxIdentityStatus{Actor: actor, Turn: identity.Spec.Turn, Conditions: []metav1.Condition{{
				Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonBound,
				ObservedGeneration: identity.Generation, LastTransitionTime: metav1.Now(),
			}}}
			require.NoError(c, admin.Status().Update(t.Context(), identity))
		})
		bound, err := result()
		require.NoError(t, err)
		assert.Equal(t, identity.Spec.Turn, bound.Turn)
	}
	bindAcross("alice", func() {})
	require.NoError(t, server.Stop())
	bindAcross("bob", func() { require.NoError(t, server.Start()) })
}
