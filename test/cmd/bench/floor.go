package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/test/rig"
)

// The floor is a controller that only writes the status that the manager would. It has a process of its own, as the
// manager does, and the same schema under another group, so that the manager leaves its objects alone.
var floorGroup = schema.GroupVersion{Group: "floor." + v1alpha1.GroupVersion.Group, Version: v1alpha1.GroupVersion.Version}

// floorVariable makes this program the floor. It holds each actor's status, as JSON.
const floorVariable = "SANDBOX_IDENTITY_BENCH_FLOOR"

type statuses map[v1alpha1.Actor]v1alpha1.SandboxIdentityStatus

func floorScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(floorGroup, &v1alpha1.SandboxIdentity{}, &v1alpha1.SandboxIdentityList{})
	metav1.AddToGroupVersion(scheme, floorGroup)
	return scheme
}

// startFloor returns a client for the floor's objects, and its process.
func startFloor(ctx context.Context, world *rig.World, canned statuses) (client.WithWatch, *rig.Process, error) {
	original := &apiextensionsv1.CustomResourceDefinition{}
	if err := world.Client.Get(ctx, client.ObjectKey{Name: "sandboxidentities." + v1alpha1.GroupVersion.Group}, original); err != nil {
		return nil, nil, err
	}
	twin := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "sandboxidentities." + floorGroup.Group}, Spec: original.Spec}
	twin.Spec.Group, twin.Spec.Names.ShortNames = floorGroup.Group, nil
	if _, err := envtest.InstallCRDs(world.Config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{twin}}); err != nil {
		return nil, nil, err
	}

	kubeconfig, kubeconfigErr := world.Kubeconfig(ctx, "", "")
	encoded, encodeErr := json.Marshal(canned)
	self, selfErr := os.Executable()
	kube, clientErr := client.NewWithWatch(world.Config, client.Options{Scheme: floorScheme()})
	if err := errors.Join(kubeconfigErr, encodeErr, selfErr, clientErr); err != nil {
		return nil, nil, err
	}
	command := exec.Command(self)
	command.Env = []string{"KUBECONFIG=" + kubeconfig, floorVariable + "=" + string(encoded)}
	process, err := rig.StartProcess(command, filepath.Join(world.Dir, "floor.log"))
	return kube, process, err
}

func runFloor(encoded string) {
	if err := serveFloor(encoded); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serveFloor(encoded string) error {
	var canned statuses
	if err := json.Unmarshal([]byte(encoded), &canned); err != nil {
		return err
	}
	ctrl.SetLogger(logr.Discard())
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme: floorScheme(), Metrics: metricsserver.Options{BindAddress: "0"},
		Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
	})
	if err != nil {
		return err
	}
	if err := ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.SandboxIdentity{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(reconcile.AsReconciler(mgr.GetClient(), floor{mgr.GetClient(), canned})); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

type floor struct {
	client client.Client
	canned statuses
}

func (f floor) Reconcile(ctx context.Context, identity *v1alpha1.SandboxIdentity) (ctrl.Result, error) {
	status := f.canned[identity.Spec.Actor]
	status.DeepCopyInto(&identity.Status)
	identity.Status.ObservedGeneration, identity.Status.Turn = identity.Generation, identity.Spec.Turn
	for i := range identity.Status.Conditions {
		identity.Status.Conditions[i].ObservedGeneration = identity.Generation
	}
	return ctrl.Result{}, f.client.Status().Update(ctx, identity)
}
