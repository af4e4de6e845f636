package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// refusal is a server's objection to what an accepted client asked for.
type refusal struct{ failure *binding.Failure }

func (r *refusal) Error() string { return r.failure.Error() }
func (r *refusal) Unwrap() error { return r.failure }

// Refused reports whether the server accepted the client, and turned down what it asked for.
func Refused(err error) bool {
	_, refused := errors.AsType[*refusal](err)
	return refused
}

// explain classes a failed token request. badGrant is the reason to give if the server faults what it was offered.
func (c Client) explain(err error, badGrant binding.Reason, sent ...binding.Token) error {
	sent = append(sent, c.Secret)
	if errors.Is(err, ErrNotPublic) {
		return binding.Failf(binding.ProviderMisconfigured,
			"the provider %s was not called (%s): if you trust that address, write it into the provider", c.Provider, Quote(err.Error()))
	}
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return fmt.Errorf("the provider %s did not answer: %s", c.Provider, Quote(err.Error(), sent...))
	}
	// The body is left out: a server's error page may repeat the request.
	said := Quote(strings.TrimSuffix(answer.ErrorCode+": "+answer.ErrorDescription, ": "), sent...)
	status := answer.Response.StatusCode
	if limited := RateLimited(c.Provider, answer.Response); limited != nil {
		return limited
	}
	// The code decides, since GitHub sends its errors with HTTP 200.
	switch code := answer.ErrorCode; {
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("the provider %s answered HTTP %d", c.Provider, status)
	case code == "invalid_client" || code == "incorrect_client_credentials" || status == http.StatusUnauthorized && code == "":
		return c.NotAccepted(cmp.Or(said, "HTTP 401"))
	case code == "":
		return binding.Failf(binding.ProviderUnavailable, "the provider %s answered HTTP %d at %s", c.Provider, status, c.Token.URL)
	case code == "temporarily_unavailable" || code == "server_error" || code == "slow_down":
		return binding.Failf(binding.ProviderUnavailable, "the provider %s answered %s", c.Provider, said)
	case code == "invalid_grant" || code == "bad_refresh_token" || code == "bad_verification_code" || code == "incorrect_device_code":
		return &refusal{binding.Failf(badGrant, "the provider %s answered %s", c.Provider, said)}
	default:
		return &refusal{binding.Failf(binding.ProviderMisconfigured,
			"the provider %s answered %s: check the client's grants, scopes and resource there", c.Provider, said)}
	}
}

// NotAccepted is the failure of a client whose ID or secret the server turned down, in the words given.
func (c Client) NotAccepted(said string) *binding.Failure {
	advice := "correct clientID, or clientSecret in its Secret"
	if c.Registration != "" {
		advice = "delete the Secret " + c.Registration + " to register anew, and have people connect again"
	}
	return binding.Failf(binding.ProviderMisconfigured, "the provider %s does not accept its client ID and secret (%s): %s", c.Provider, said, advice)
}

// RateLimited returns the failure that a rate-limited answer stands for, or nil for any other answer. GitHub says it
// with 429, or with 403 and a header.
func RateLimited(provider string, response *http.Response) *binding.Failure {
	retryAfter, exhausted := response.Header.Get("Retry-After"), response.Header.Get("X-RateLimit-Remaining") == "0"
	if response.StatusCode != http.StatusTooManyRequests && (response.StatusCode != http.StatusForbidden || retryAfter == "" && !exhausted) {
		return nil
	}
	failure := binding.Failf(binding.ProviderUnavailable, "the provider %s is limiting the rate of requests", provider)
	if seconds, err := strconv.ParseInt(retryAfter, 10, 32); err == nil {
		failure.RetryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(retryAfter); err == nil {
		failure.RetryAfter = time.Until(at)
	} else if reset, err := strconv.ParseInt(response.Header.Get("X-RateLimit-Reset"), 10, 64); err == nil && exhausted {
		failure.RetryAfter = time.Until(time.Unix(reset, 0))
	}
	return failure
}

// Quote makes a provider's words fit for a message: without the secrets that it was sent, on one line, and short.
func Quote(text string, sent ...binding.Token) string {
	text = strings.ToValidUTF8(binding.Redact(text, sent...), "?")
	return fmt.Sprintf("%.300s", strings.Join(strings.Fields(text), " "))
}
