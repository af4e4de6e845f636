package grants

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/oauth"
)

// The Secret of a client that the manager registered. It has no owner, since the grants outlive an uninstall and need it.
const (
	registrationSecretType = "sandboxidentity.dev/client"
	providerAnnotation     = "sandboxidentity.dev/provider"
	clientIDKey            = "clientID"
	basicAuthKey           = "basicAuth"
)

// Registration returns a client that Register has stored. The error is a *binding.Failure if that one is gone.
func (s *Store) Registration(ctx context.Context, ref ClientRef) (oauth.Registration, error) {
	if secret := s.cached(ctx, ref.Registration); secret != nil {
		if registration := registrationIn(secret); registration.ID == ref.ID {
			return registration, nil
		}
	}
	secret, err := s.secret(ctx, ref.Registration)
	if errors.Is(err, ErrReplaced) || err == nil && registrationIn(secret).ID != ref.ID {
		return oauth.Registration{}, binding.Failf(binding.GrantRevoked, "the client that obtained the grant is no longer in the Secret %s", ref.Registration)
	}
	if err != nil {
		return oauth.Registration{}, err
	}
	return registrationIn(secret), nil
}

// Register returns the provider's client at the server, and registers one if there is none or its secret has expired.
func (s *Store) Register(ctx context.Context, gate *oauth.Gate, server oauth.Metadata, redirectURL string) (ClientRef, error) {
	provider := gate.Provider()
	name := "client-" + string(binding.FingerprintOf(provider, server.Issuer, redirectURL))
	id, err, _ := s.registering.Do(name, func() (any, error) {
		secret, err := s.secret(ctx, name)
		if errors.Is(err, ErrReplaced) {
			secret, err = s.newSecret(name, registrationSecretType), nil
		}
		if err != nil {
			return "", err
		}
		if stored := registrationIn(secret); stored.ID != "" && (stored.ExpiresAt.IsZero() || time.Now().Before(stored.ExpiresAt)) {
			return stored.ID, nil
		}
		made, err := oauth.Register(ctx, gate, server, redirectURL)
		if err != nil {
			return "", err
		}
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, providerAnnotation, provider)
		secret.Data = map[string][]byte{
			clientIDKey: []byte(made.ID), v1alpha1.ClientSecretKey: []byte(made.Secret.Reveal()),
			basicAuthKey: strconv.AppendBool(nil, made.BasicAuth), v1alpha1.ExpiresAtKey: made.ExpiresAt.UTC().AppendFormat(nil, time.RFC3339),
		}
		if err := s.put(ctx, secret); err != nil {
			return "", fmt.Errorf("storing the client of the provider %s: %w", provider, err)
		}
		return made.ID, nil
	})
	return ClientRef{ID: id.(string), Registration: name}, err
}

func registrationIn(secret *corev1.Secret) oauth.Registration {
	expires, _ := time.Parse(time.RFC3339, string(secret.Data[v1alpha1.ExpiresAtKey])) // Without one, it does not expire.
	return oauth.Registration{
		ID: string(secret.Data[clientIDKey]), Secret: binding.NewToken(string(secret.Data[v1alpha1.ClientSecretKey])),
		BasicAuth: string(secret.Data[basicAuthKey]) == "true", ExpiresAt: expires,
	}
}
