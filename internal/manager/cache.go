package manager

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
)

func cacheOptions(namespace string) (cache.Options, error) {
	labelled, err := labels.Parse(v1alpha1.ProfileLabel)
	own := map[string]cache.Config{namespace: {}}
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		NewInformer:      consistentInformer,
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}: {Label: labelled, Transform: stripPod},
			// Helm keeps its releases in large Secrets.
			&corev1.Secret{}:            {Namespaces: own, Field: fields.OneTermNotEqualSelector("type", "helm.sh/release.v1")},
			&v1alpha1.ActorConnection{}: {Namespaces: own},
		},
	}, err
}

// stripPod keeps what the controllers read of a cached pod. The creator is always read live.
func stripPod(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	stripped := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion, DeletionTimestamp: pod.DeletionTimestamp,
			Labels: map[string]string{v1alpha1.ProfileLabel: pod.Labels[v1alpha1.ProfileLabel]},
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase},
	}
	for _, container := range pod.Spec.InitContainers {
		if container.Name == v1alpha1.SidecarContainer {
			stripped.Spec.InitContainers = []corev1.Container{{Name: container.Name}}
		}
	}
	return stripped, nil
}

// consistentInformer asks for the latest state in its first list. By default an informer accepts any, however old, and
// a new leader could then bind an actor who has since been replaced or disconnected.
func consistentInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	inner := toolscache.ToListerWatcherWithContext(source)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			if options.ResourceVersion == "0" {
				options.ResourceVersion = ""
			}
			return inner.ListWithContext(ctx, options)
		},
		WatchFuncWithContext: inner.WatchWithContext,
	}, kind, resync, indexers)
}
