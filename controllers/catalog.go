package controllers

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/grants"
	"github.com/sandbox-identity/sandbox-identity/surfaces"
)

// catalog looks objects up in the cache. What it returns is the cache's own, so nobody may change it.
type catalog struct {
	cache     client.Reader
	namespace string
	readings  *readings
}

// find returns nil for an object that does not exist.
func find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, key client.ObjectKey) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, key, object, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// foundProvider is a provider, or why it cannot be used. With a failure, CredentialProvider is nil unless it is only the
// Secret that is missing.
type foundProvider struct {
	surfaces.Provider
	failure *binding.Failure
}

func (c catalog) provider(ctx context.Context, name string) (foundProvider, error) {
	object, err := find[v1alpha1.CredentialProvider](ctx, c.cache, client.ObjectKey{Name: name})
	if object == nil {
		return foundProvider{failure: binding.Failf(binding.ProviderNotFound, "the CredentialProvider %s does not exist: create it", name)}, err
	}
	found := foundProvider{Provider: surfaces.Provider{CredentialProvider: object}}
	if secret := object.SecretName(); secret != "" {
		if found.Secret, err = c.secret(ctx, secret); found.Secret == nil {
			found.failure = found.Misconfigured("needs the Secret %s in the namespace %s: create it", secret, c.namespace)
		}
	}
	return found, err
}

// ofType turns a provider of another type into a failure.
func (p foundProvider) ofType(wanted v1alpha1.ProviderType) foundProvider {
	if p.CredentialProvider != nil && p.Spec.Type != wanted {
		return foundProvider{failure: p.Misconfigured("has the type %s, but the profile needs one of the type %s there", p.Spec.Type, wanted)}
	}
	return p
}

func (c catalog) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	return find[corev1.Secret](ctx, c.cache, client.ObjectKey{Namespace: c.namespace, Name: name})
}

// foundConnection is an actor's grant at one provider, or why it cannot be used. The grant is set if it could be read.
type foundConnection struct {
	surfaces.Connection
	grant   grants.Grant
	failure *binding.Failure
}

func (c catalog) connectionsOf(ctx context.Context, actor v1alpha1.Actor) ([]v1alpha1.ActorConnection, error) {
	var list v1alpha1.ActorConnectionList
	err := c.cache.List(ctx, &list, client.InNamespace(c.namespace), client.MatchingFields{byActor: string(actor)}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

func (c catalog) connection(ctx context.Context, actor v1alpha1.Actor, provider string, now time.Time) (foundConnection, error) {
	var list v1alpha1.ActorConnectionList
	err := c.cache.List(ctx, &list, client.InNamespace(c.namespace), client.MatchingFields{byPerson: person(actor, provider)}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return foundConnection{}, err
	}
	connections := slices.DeleteFunc(list.Items, func(connection v1alpha1.ActorConnection) bool { return connection.DeletionTimestamp != nil })
	var secret *corev1.Secret
	if len(connections) == 1 {
		secret, err = c.secret(ctx, connections[0].Name)
	}
	return c.judgeConnection(actor, provider, connections, secret, now), err
}

func (c catalog) judgeConnection(actor v1alpha1.Actor, provider string, connections []v1alpha1.ActorConnection, secret *corev1.Secret, now time.Time) foundConnection {
	if len(connections) > 1 {
		names := make([]string, len(connections))
		for i := range connections {
			names[i] = connections[i].Name
		}
		slices.Sort(names)
		return foundConnection{failure: binding.Failf(binding.DuplicateConnection,
			"%s has several connections to %s (%.500s): delete all but one", actor, provider, strings.Join(names, ", "))}
	}
	if secret != nil {
		switch read, connection := c.readings.of(secret), &connections[0]; {
		case read.invalid != nil:
			return foundConnection{failure: binding.FailureOf(read.invalid)}
		case read.grant.BelongsTo(connection):
			return foundConnection{
				Connection: surfaces.Connection{ActorConnection: connection, GrantID: read.grant.ID(), GrantRevision: read.revision, Refreshable: read.grant.Refreshable()},
				grant:      read.grant,
				failure:    read.grant.Objection(connection, now),
			}
		}
	}
	return foundConnection{failure: binding.Failf(binding.NotConnected, "%s has not connected %s", actor, provider)}
}

// scopesOf returns the scopes of all the profiles' servers that use the provider.
func (c catalog) scopesOf(ctx context.Context, provider string) (scopes []string, err error) {
	var profiles v1alpha1.SandboxIdentityProfileList
	err = c.cache.List(ctx, &profiles, client.MatchingFields{byProvider: provider}, client.UnsafeDisableDeepCopy)
	for _, profile := range profiles.Items {
		for _, server := range profile.Spec.MCPServers {
			if server.ProviderRef.Name == provider {
				scopes = append(scopes, surfaces.ScopeNames(server.Scopes)...)
			}
		}
	}
	return scopes, err
}

// outdated reports whether a write failed because the object has changed or gone. The watch event for that will follow.
func outdated(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// overtaken reports whether work on a Secret failed because the cache is behind. The watch event for that will follow.
func overtaken(err error) bool {
	return outdated(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, grants.ErrReplaced)
}
