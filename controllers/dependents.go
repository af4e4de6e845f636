package controllers

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
)

// The cache's indexes, by which a changed object finds those that depend on it.
const (
	byActor    = "actor"
	byProfile  = "profile"
	byProvider = "provider"
	bySecret   = "secret"
	// byPerson is a connection's actor and provider together, since an actor may have dozens.
	byPerson = "person"
)

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		index(ctx, indexer, &v1alpha1.SandboxIdentity{}, byActor, func(o *v1alpha1.SandboxIdentity) []string { return []string{string(o.Spec.Actor)} }),
		index(ctx, indexer, &v1alpha1.SandboxIdentity{}, byProfile, func(o *v1alpha1.SandboxIdentity) []string { return []string{o.Spec.ProfileRef.Name} }),
		index(ctx, indexer, &v1alpha1.ActorConnection{}, byActor, func(o *v1alpha1.ActorConnection) []string { return []string{string(o.Spec.Actor)} }),
		index(ctx, indexer, &v1alpha1.ActorConnection{}, byProvider, func(o *v1alpha1.ActorConnection) []string { return []string{o.Spec.ProviderRef.Name} }),
		index(ctx, indexer, &v1alpha1.ActorConnection{}, byPerson, personOf),
		index(ctx, indexer, &v1alpha1.SandboxIdentityProfile{}, byProvider, providersOf),
		index(ctx, indexer, &v1alpha1.SandboxIdentityProfile{}, bySecret, secretsOf),
		index(ctx, indexer, &v1alpha1.CredentialProvider{}, bySecret, func(o *v1alpha1.CredentialProvider) []string { return []string{o.SecretName()} }),
	)
}

func index[T client.Object](ctx context.Context, indexer client.FieldIndexer, kind T, name string, values func(T) []string) error {
	return indexer.IndexField(ctx, kind, name, func(object client.Object) []string { return values(object.(T)) })
}

func person(actor v1alpha1.Actor, provider string) string {
	return provider + "/" + string(actor) // A provider's name has no slash.
}

func personOf(connection *v1alpha1.ActorConnection) []string {
	return []string{person(connection.Spec.Actor, connection.Spec.ProviderRef.Name)}
}

// providersOf names each of a profile's providers once.
func providersOf(profile *v1alpha1.SandboxIdentityProfile) []string {
	var names []string
	if github := profile.Spec.GitHub; github != nil {
		names = append(names, github.ProviderRef.Name)
	}
	for _, server := range profile.Spec.MCPServers {
		names = append(names, server.ProviderRef.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func secretsOf(profile *v1alpha1.SandboxIdentityProfile) []string {
	if agent := profile.Spec.Agent; agent != nil {
		return []string{agent.SecretRef.Name}
	}
	return nil
}

// dependents lists the objects of a kind that match, as requests.
func (c catalog) dependents(ctx context.Context, list client.ObjectList, match client.ListOption) (requests []reconcile.Request) {
	err := c.cache.List(ctx, list, match, client.UnsafeDisableDeepCopy)
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
			return nil
		})
	}
	if err != nil && ctx.Err() == nil {
		ctrl.LoggerFrom(ctx).Error(err, "listing the dependents of a changed object")
	}
	return requests
}

// follow maps an object's name to its dependents.
type follow func(ctx context.Context, name string) []reconcile.Request

// then follows each dependent in turn.
func (f follow) then(next follow) follow {
	return func(ctx context.Context, name string) (requests []reconcile.Request) {
		for _, request := range f(ctx, name) {
			requests = append(requests, next(ctx, request.Name)...)
		}
		return requests
	}
}

func (f follow) handler() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
		return f(ctx, object.GetName())
	})
}

// indexed follows an index of the kind that empty lists.
func (c catalog) indexed(empty client.ObjectList, index string) follow {
	return func(ctx context.Context, value string) []reconcile.Request {
		return c.dependents(ctx, empty.DeepCopyObject().(client.ObjectList), client.MatchingFields{index: value})
	}
}

func (c catalog) providersOfSecret() follow {
	return c.indexed(&v1alpha1.CredentialProviderList{}, bySecret)
}

func (c catalog) profilesOfProvider() follow {
	return c.indexed(&v1alpha1.SandboxIdentityProfileList{}, byProvider)
}

// viaActor follows a connection, or the Secret with its grant, to whatever next gives for its actor.
func (c catalog) viaActor(next follow) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
		connection, _ := object.(*v1alpha1.ActorConnection)
		if _, isSecret := object.(*corev1.Secret); isSecret {
			// The cache fails only while it stops. A connection that is not there yet brings an event of its own.
			connection, _ = find[v1alpha1.ActorConnection](ctx, c.cache, client.ObjectKeyFromObject(object))
		}
		if connection == nil {
			return nil
		}
		return next(ctx, string(connection.Spec.Actor))
	})
}
