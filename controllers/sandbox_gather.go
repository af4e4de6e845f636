package controllers

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// defaultBindTimeout applies where there is no profile to say.
const defaultBindTimeout = 5 * time.Second

// sandbox is all that one binding is decided from.
type sandbox struct {
	key        client.ObjectKey
	gatheredAt time.Time
	// identity and progress are nil if there is no SandboxIdentity. pod is nil unless the identity belongs to it.
	identity *v1alpha1.SandboxIdentity
	progress *progress
	pod      *corev1.Pod
	// profile is nil if, and only if, withheld says why.
	profile  *v1alpha1.SandboxIdentityProfile
	withheld *binding.Failure
	// barred says why the actor gets no credential of any kind, or is nil.
	barred *binding.Failure
	// providers and connections are by the provider's name.
	providers   map[string]foundProvider
	connections map[string]foundConnection
	// agentSecret is nil unless the profile has an agent, and its Secret exists.
	agentSecret *corev1.Secret
}

// owner names the one pod that may have the binding. Without a UID it names none.
func (s *sandbox) owner() binding.Pod {
	owner := binding.Pod{Namespace: s.key.Namespace, Name: s.key.Name}
	if s.pod != nil {
		owner.UID = string(s.pod.UID)
	}
	return owner
}

func (s *sandbox) bindTimeout() time.Duration {
	if s.profile == nil {
		return defaultBindTimeout
	}
	return seconds(s.profile.Spec.BindTimeoutSeconds)
}

func seconds(count int32) time.Duration { return time.Duration(count) * time.Second }

func (r *sandboxReconciler) gather(ctx context.Context, key client.ObjectKey, now time.Time) (*sandbox, error) {
	pod, identity, err := findPair(ctx, r.catalog.cache, key)
	if err != nil {
		return nil, err
	}
	s := &sandbox{key: key, gatheredAt: now, withheld: Stranger.Withheld}
	if identity == nil {
		r.progress.Delete(key)
		r.Waker.forget(key)
		return s, nil
	}
	stored, _ := r.progress.LoadOrStore(key, &progress{})
	s.progress = stored.(*progress)
	s.identity = s.progress.observe(identity, now)
	if !belongs(s.identity, pod) {
		return s, nil
	}
	s.pod = pod
	if finished(pod) {
		// Such a pod may be kept for days, and its tokens would go on rotating.
		s.withheld = binding.Failf(binding.PodFinished, "this pod has finished")
		return s, nil
	}
	if s.profile, s.withheld, err = r.profileOf(ctx, s.identity); s.profile == nil {
		return s, err
	}

	if agent := s.profile.Spec.Agent; agent != nil {
		if s.agentSecret, err = r.catalog.secret(ctx, agent.SecretRef.Name); err != nil {
			return nil, err
		}
	}
	actor := s.identity.Spec.Actor
	s.barred = barred(actor, s.profile)
	s.providers, s.connections = map[string]foundProvider{}, map[string]foundConnection{}
	for _, name := range providersOf(s.profile) {
		if s.providers[name], err = r.catalog.provider(ctx, name); err != nil {
			return nil, err
		}
		if s.barred == nil {
			if s.connections[name], err = r.catalog.connection(ctx, actor, name, now); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

func (r *sandboxReconciler) profileOf(ctx context.Context, identity *v1alpha1.SandboxIdentity) (*v1alpha1.SandboxIdentityProfile, *binding.Failure, error) {
	name := identity.Spec.ProfileRef.Name
	profile, err := find[v1alpha1.SandboxIdentityProfile](ctx, r.catalog.cache, client.ObjectKey{Name: name})
	if profile == nil {
		return nil, binding.Failf(binding.ProfileNotFound, "the SandboxIdentityProfile %s does not exist: create it", name), err
	}
	selector, invalid := selectorOf(profile)
	if invalid != nil {
		return nil, invalid, nil
	}
	namespace, err := find[corev1.Namespace](ctx, r.catalog.cache, client.ObjectKey{Name: identity.Namespace})
	if namespace == nil || !selector.Matches(labels.Set(namespace.Labels)) {
		return nil, binding.Failf(binding.NamespaceNotSelected,
			"the profile %s does not select the namespace %s: change its namespaceSelector, or the namespace's labels", name, identity.Namespace), err
	}
	return profile, nil, nil
}

func selectorOf(profile *v1alpha1.SandboxIdentityProfile) (labels.Selector, *binding.Failure) {
	selector, err := profile.Spec.NamespaceSelector.Selector()
	if err != nil {
		return nil, binding.Failf(binding.NamespaceNotSelected, "the namespaceSelector of the profile %s is invalid: %.500s", profile.Name, err.Error())
	}
	return selector, nil
}

func barred(actor v1alpha1.Actor, profile *v1alpha1.SandboxIdentityProfile) *binding.Failure {
	switch {
	case actor == "":
		return binding.Failf(binding.NoActor, "nobody is speaking: the SandboxIdentity names no actor")
	case slices.Contains(profile.Spec.DeniedActors, actor):
		return binding.Failf(binding.Denied, "%s is among the deniedActors of the profile %s", actor, profile.Name)
	}
	return nil
}
