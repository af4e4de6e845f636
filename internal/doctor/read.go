package doctor

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/doctor/report"
)

// The resources are spelled out, which saves discovery.
var (
	Identities  = v1alpha1.GroupVersion.WithResource("sandboxidentities")
	Connections = v1alpha1.GroupVersion.WithResource("actorconnections")
	Providers   = v1alpha1.GroupVersion.WithResource("credentialproviders")
	profiles    = v1alpha1.GroupVersion.WithResource("sandboxidentityprofiles")
	pods        = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	events      = schema.GroupVersionResource{Version: "v1", Resource: "events"}
	leases      = schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
	webhooks    = schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "mutatingwebhookconfigurations"}
)

// lookup is one read that a check depends on.
type lookup struct {
	check     string
	resource  schema.GroupVersionResource
	namespace string
}

// get returns nil if the object does not exist. If it cannot tell, it reports why, and known is false.
func get[T any](ctx context.Context, e *examination, l lookup, name string) (object *T, known bool) {
	found, err := e.Cluster.Resource(l.resource).Namespace(l.namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, true
	}
	if err == nil {
		object = new(T)
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(found.Object, object)
	}
	if err != nil {
		e.unreadable(l, "get", err)
		return nil, false
	}
	return object, true
}

// list is get for all objects that have the fields.
func list[T any](ctx context.Context, e *examination, l lookup, having fields.Set) (objects []T, known bool) {
	found, err := e.Cluster.Resource(l.resource).Namespace(l.namespace).List(ctx, metav1.ListOptions{FieldSelector: having.AsSelector().String()})
	if err == nil {
		objects = make([]T, len(found.Items))
	}
	for i := 0; err == nil && i < len(objects); i++ {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(found.Items[i].Object, &objects[i])
	}
	if err != nil {
		e.unreadable(l, "list", err)
		return nil, false
	}
	return objects, true
}

func (e *examination) unreadable(l lookup, verb string, err error) {
	what := verb + " " + l.resource.Resource
	if l.namespace != "" {
		what += " in " + l.namespace
	}
	if !apierrors.IsForbidden(err) {
		e.Add(report.Problem, l.check, "cannot "+what+": "+err.Error(), "check the API server, and run this again")
		return
	}
	finding := report.Finding{Level: report.Unknown, Check: l.check, Message: "not checked, since you may not " + what, Next: "ask somebody who may to run this"}
	if !slices.Contains(e.Findings, finding) {
		e.Findings = append(e.Findings, finding)
	}
}
