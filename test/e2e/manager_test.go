//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/test/rig"
)

// assertNoRequestFails keeps bob's agent calling MCP and git from before the disturbance until after it.
func assertNoRequestFails(t *testing.T, disturb func(*fixture)) {
	f := newFixture(t)
	pod := f.start(f.pod("sb-1"))
	f.bind("sb-1", "bob")

	var loops sync.WaitGroup
	stop := sync.OnceFunc(func() {
		_, err := f.try("sb-1", ": >/tmp/stop")
		assert.NoError(t, err)
		loops.Wait()
	})
	defer stop()
	for _, request := range []string{`seen=$(agent whoami); echo "$seen"; test "$seen" = bob`, "git ls-remote " + f.repository() + " >/dev/null"} {
		loops.Go(func() {
			_, err := f.try("sb-1", "until test -e /tmp/stop; do "+request+"; sleep 0.1; done")
			assert.NoError(t, err)
		})
	}
	awaitTraffic := func() {
		calls, requests := len(f.Analytics.ToolCalls()), f.GitHub.Calls()
		require.NoError(t, await(func() error {
			if !t.Failed() && (len(f.Analytics.ToolCalls()) < calls+3 || f.GitHub.Calls() < requests+6) {
				return fmt.Errorf("no requests come from %s", pod.Name)
			}
			return nil
		}))
	}

	awaitTraffic()
	disturb(f)
	awaitTraffic()
	stop()
	product.followLogs(t)

	for _, request := range f.GitHub.Requests() {
		if strings.HasPrefix(request.Path, "/acme/app.git") {
			require.Equal(t, "bob-gh", request.As)
		}
	}
	f.bind("sb-1", "alice")
	f.assertActsAs("sb-1", "alice")
	f.assertUndisturbed(pod)
}

// awaitLeader returns the lease's holder, once there is one other than the former. A holder is POD_UUID.
func awaitLeader(t *testing.T, former string) string {
	t.Helper()
	held := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: rig.ManagerNamespace, Name: "sandbox-identity"}}
	eventually(t, held, "it has a new holder", func() bool {
		return held.Spec.HolderIdentity != nil && !slices.Contains([]string{"", former}, *held.Spec.HolderIdentity)
	})
	return *held.Spec.HolderIdentity
}

func TestARollingUpgradeFailsNoRequest(t *testing.T) {
	assertNoRequestFails(t, func(*fixture) {
		old := managerPods(t)
		require.Len(t, old, 2, "the default is two replicas")
		_, _, digest := splitImage(managerImage)
		product.helm(t, "upgrade", release, "charts/sandbox-identity", "--reuse-values", "--set=manager.image.digest="+digest)
		for _, pod := range old {
			require.NoError(t, kube.awaitGone(&pod))
		}
	})
}

func TestAKilledLeaderFailsNoRequest(t *testing.T) {
	assertNoRequestFails(t, func(f *fixture) {
		holder := awaitLeader(t, "")
		name, _, _ := strings.Cut(holder, "_")
		leader := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: rig.ManagerNamespace, Name: name}}
		awaitReady(t, leader)
		f.kill(leader, leader.Status.ContainerStatuses[0])
		awaitLeader(t, holder)
		eventually(t, leader, "it runs again", func() bool { return leader.Status.ContainerStatuses[0].RestartCount > 0 && isReady(leader) })
	})
}

func TestReinstallingStrandsNoPodAndLosesNoGrant(t *testing.T) {
	f := newFixture(t)
	pod := f.start(f.pod("sb-1"))
	f.bind("sb-1", "bob")
	f.assertActsAs("sb-1", "bob")
	grants, managers := f.grants(), managerPods(t)

	product.uninstall(t)
	for _, manager := range managers {
		require.NoError(t, kube.awaitGone(&manager))
	}
	assert.Equal(t, grants, f.grants())
	product.need(t)

	f.assertActsAs("sb-1", "bob")
	f.bind("sb-1", "alice")
	f.assertActsAs("sb-1", "alice")
	f.assertUndisturbed(pod)
	f.start(f.pod("sb-2"))
	f.assertActsAs("sb-2", "alice")

	assert.Equal(t, grants, f.grants())
	for _, request := range slices.Concat(f.GitHub.Requests(), f.SSO.Requests()) {
		assert.False(t, request.Method == http.MethodDelete || strings.Contains(request.Path, "revoke"), "%s %s revokes", request.Method, request.Path)
	}
}

// grants returns each grant's tokens. It ends the test if a grant is missing, or its connection is missing or being deleted.
func (f *fixture) grants() map[string][2]string {
	f.t.Helper()
	grants := map[string][2]string{}
	for _, name := range f.grantNames() {
		key, secret, connection := client.ObjectKey{Namespace: rig.ManagerNamespace, Name: name}, &corev1.Secret{}, &v1alpha1.ActorConnection{}
		require.NoError(f.t, kube.Get(ctx, key, secret))
		require.NoError(f.t, kube.Get(ctx, key, connection))
		require.Nil(f.t, connection.DeletionTimestamp)
		grants[name] = [2]string{string(secret.Data[v1alpha1.AccessTokenKey]), string(secret.Data[v1alpha1.RefreshTokenKey])}
	}
	return grants
}
