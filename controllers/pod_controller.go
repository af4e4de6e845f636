package controllers

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
)

// podReconciler gives each labelled pod a SandboxIdentity of its own, and removes any other of that name.
type podReconciler struct {
	client   client.Client
	live     client.Reader
	recorder events.EventRecorder
}

func (r *podReconciler) setup(mgr ctrl.Manager) error {
	ownerChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() || ownerOf(e.ObjectOld) != ownerOf(e.ObjectNew)
	}}
	return ctrl.NewControllerManagedBy(mgr).Named("pod").
		For(&corev1.Pod{}).
		Watches(&v1alpha1.SandboxIdentity{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(ownerChanged)).
		WithOptions(promptly()).
		Complete(r)
}

func (r *podReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	pod, identity, err := findPair(ctx, r.client, req.NamespacedName)
	if err != nil || belongs(identity, pod) {
		return ctrl.Result{}, err
	}
	// A stale cache must neither delete a good object nor bring the creator back.
	if pod, identity, err = findPair(ctx, r.live, req.NamespacedName); err != nil || belongs(identity, pod) {
		return ctrl.Result{}, err
	}
	if identity != nil {
		if err := r.remove(ctx, identity); err != nil {
			return ctrl.Result{}, err
		}
	}
	if pod == nil || !metav1.HasLabel(pod.ObjectMeta, v1alpha1.ProfileLabel) || pod.DeletionTimestamp != nil {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.create(ctx, pod)
}

func findPair(ctx context.Context, reader client.Reader, key client.ObjectKey) (*corev1.Pod, *v1alpha1.SandboxIdentity, error) {
	identity, err := find[v1alpha1.SandboxIdentity](ctx, reader, key)
	if err != nil {
		return nil, nil, err
	}
	pod, err := find[corev1.Pod](ctx, reader, key)
	return pod, identity, err
}

// belongs reports whether the identity was made for this very pod, as it is labelled now.
func belongs(identity *v1alpha1.SandboxIdentity, pod *corev1.Pod) bool {
	return identity != nil && pod != nil && identity.DeletionTimestamp == nil &&
		ownerOf(identity) == string(pod.UID) && identity.Spec.ProfileRef.Name == pod.Labels[v1alpha1.ProfileLabel]
}

// ownerOf returns the UID of the object's controller, or "".
func ownerOf(object metav1.Object) string {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		return string(owner.UID)
	}
	return ""
}

func (r *podReconciler) remove(ctx context.Context, identity *v1alpha1.SandboxIdentity) error {
	err := r.client.Delete(ctx, identity, client.Preconditions{UID: &identity.UID})
	if outdated(err) {
		return nil
	}
	return err
}

func (r *podReconciler) create(ctx context.Context, pod *corev1.Pod) error {
	identity := identityFor(pod)
	err := r.client.Create(ctx, identity)
	if refusal := err; apierrors.IsInvalid(refusal) && identity.Spec.Actor != "" {
		// The creator is to blame only if the object is accepted without it.
		identity.Spec.Actor = ""
		if err = r.client.Create(ctx, identity); err == nil {
			r.warn(pod, "InvalidCreator", "the annotation "+v1alpha1.CreatorAnnotation+" is not an actor, so the pod starts as nobody: "+refusal.Error())
		}
	}
	switch {
	case apierrors.IsInvalid(err):
		r.warn(pod, "InvalidProfile", "the label "+v1alpha1.ProfileLabel+" is not a profile's name, so the pod stays logged out: "+err.Error())
		return nil
	case apierrors.IsAlreadyExists(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil
	}
	return err
}

func (r *podReconciler) warn(pod *corev1.Pod, reason, message string) {
	r.recorder.Eventf(pod, nil, corev1.EventTypeWarning, reason, "CreateSandboxIdentity", "%s", eventNote(message))
}

// identityFor starts as the creator only before the agent runs. Later, somebody else may be speaking.
func identityFor(pod *corev1.Pod) *v1alpha1.SandboxIdentity {
	identity := &v1alpha1.SandboxIdentity{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)},
		}},
		Spec: v1alpha1.SandboxIdentitySpec{ProfileRef: v1alpha1.Reference{Name: pod.Labels[v1alpha1.ProfileLabel]}},
	}
	initialized := slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodInitialized && condition.Status == corev1.ConditionTrue
	})
	if !initialized {
		identity.Spec.Actor = v1alpha1.Actor(pod.Annotations[v1alpha1.CreatorAnnotation])
	}
	return identity
}
