package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	gogithub "github.com/google/go-github/v62/github"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/oauth"
	"github.com/sandbox-identity/sandbox-identity/surfaces"
)

// app is a provider whose Secret has been read.
type app struct {
	surfaces.Provider
	http  *http.Client
	api   *url.URL
	oauth oauth.Client
}

func (s *Surface) appOf(provider surfaces.Provider) (*app, error) {
	secret, err := provider.ClientSecret()
	if err != nil {
		return nil, err
	}
	if secret.IsZero() {
		return nil, provider.BadKey(v1alpha1.ClientSecretKey, "it is missing or empty")
	}
	site := siteOf(provider)
	api, err := url.Parse(site.API + "/")
	if err != nil {
		return nil, provider.Misconfigured("has a url that cannot be used: %v", err)
	}
	return &app{Provider: provider, http: s.http, api: api, oauth: oauth.Client{
		Provider: provider.Name, Issuer: site.Web, Token: oauth.Endpoint{URL: site.Web + "/login/oauth/access_token", HTTP: s.http},
		ID: provider.Spec.GitHubApp.ClientID, Secret: secret,
	}}, nil
}

// client returns a new client each time, since go-github keeps the first token that one is given.
func (a *app) client(token binding.Token) *gogithub.Client {
	client := gogithub.NewClient(a.http)
	if !token.IsZero() {
		client = client.WithAuthToken(token.Reveal())
	}
	client.BaseURL, client.UserAgent = a.api, "sandbox-identity"
	return client
}

// keys is apart from appOf, since connecting and revoking need no key.
func (a *app) keys() (*oauth.Keys, error) {
	keys, err := oauth.ParseKeys(a.PrivateKey())
	if err != nil {
		return nil, a.BadKey(v1alpha1.PrivateKeyKey, err)
	}
	return keys, nil
}

// asApp makes a call with the App's JWT. Its times leave a minute on either side for GitHub's clock.
func (a *app) asApp(call func(*gogithub.Client) error) error {
	keys, err := a.keys()
	if err != nil {
		return err
	}
	now := time.Now()
	signed, err := keys.Sign(jwt.Claims{
		Issuer:   a.oauth.ID,
		IssuedAt: jwt.NewNumericDate(now.Add(-time.Minute)), Expiry: jwt.NewNumericDate(now.Add(9 * time.Minute)),
	})
	if err != nil {
		return a.BadKey(v1alpha1.PrivateKeyKey, err)
	}
	err = a.explain(call(a.client(signed)), signed)
	if statusOf(err) == http.StatusUnauthorized {
		return a.Misconfigured("is not accepted as the App %s: check clientID, and privateKey in its Secret (%v)", a.oauth.ID, err)
	}
	return err
}

func (a *app) slug(ctx context.Context) (slug string, err error) {
	err = a.asApp(func(client *gogithub.Client) error {
		found, _, err := client.Apps.Get(ctx, "")
		slug = found.GetSlug()
		return err
	})
	if statusOf(err) == http.StatusNotFound {
		return "", a.Misconfigured("finds no App %s at %s: check url and clientID", a.oauth.ID, a.api)
	}
	return slug, err
}

// withSecret has a request authenticated by the App's client secret.
func (a *app) withSecret(request *http.Request) {
	request.SetBasicAuth(a.oauth.ID, a.oauth.Secret.Reveal())
}

// explainAppCall is explain for a request that was made withSecret, about a person's token.
func (a *app) explainAppCall(err error, sent binding.Token) error {
	switch err = a.explain(err, sent); statusOf(err) {
	case http.StatusNotFound:
		return errRefused
	case http.StatusUnauthorized:
		return a.oauth.NotAccepted(err.Error())
	}
	return err
}

// answerError is an answer of GitHub's that is no success, and no rate limit.
type answerError struct {
	status int
	said   string
}

func (e *answerError) Error() string {
	return fmt.Sprintf("GitHub answered HTTP %d: %s", e.status, e.said)
}

// statusOf is zero for any error but an answerError.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*answerError](err); ok {
		return answer.status
	}
	return 0
}

// explain replaces an error of go-github, which holds the request and so its token, by one that is safe to show.
func (a *app) explain(err error, sent binding.Token) error {
	var (
		primary   *gogithub.RateLimitError
		secondary *gogithub.AbuseRateLimitError
		other     *gogithub.ErrorResponse
		response  *http.Response
		said      string
	)
	switch {
	case err == nil:
		return nil
	case errors.As(err, &primary):
		response = primary.Response
	case errors.As(err, &secondary):
		response = secondary.Response
	case errors.As(err, &other):
		response, said = other.Response, other.Message
	default:
		return fmt.Errorf("the provider %s did not answer: %s", a.Name, oauth.Quote(err.Error(), sent, a.oauth.Secret))
	}
	// go-github v62 does not class 429 as a rate limit.
	if limited := oauth.RateLimited(a.Name, response); limited != nil {
		return limited
	}
	if other == nil {
		return &binding.Failure{Reason: binding.ProviderUnavailable, Message: "GitHub is limiting the rate of requests", RetryAfter: time.Minute}
	}
	return &answerError{status: response.StatusCode, said: oauth.Quote(said, sent, a.oauth.Secret)}
}
