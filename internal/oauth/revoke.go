package oauth

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/oauth2"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// Revoke ends a grant as RFC 7009 describes, for which x/oauth2 has no call. Either token may be zero. With a refresh
// token a server should end the access tokens too, and need not be able to end one by itself.
func (c Client) Revoke(ctx context.Context, endpoint Endpoint, access, refresh binding.Token) error {
	if refresh.IsZero() {
		return c.revoke(ctx, endpoint, access, "access_token")
	}
	err := c.revoke(ctx, endpoint, refresh, "refresh_token")
	if err == nil && !access.IsZero() {
		_ = c.revoke(ctx, endpoint, access, "access_token")
	}
	return err
}

func (c Client) revoke(ctx context.Context, endpoint Endpoint, token binding.Token, hint string) error {
	c.Token = endpoint // For messages.
	form := url.Values{"token": {token.Reveal()}, "token_type_hint": {hint}}
	inHeader := c.authStyle() == oauth2.AuthStyleInHeader
	if !inHeader {
		form.Set("client_id", c.ID)
		if !c.Secret.IsZero() {
			form.Set("client_secret", c.Secret.Reveal())
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Token.URL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if inHeader {
		request.SetBasicAuth(url.QueryEscape(c.ID), url.QueryEscape(c.Secret.Reveal()))
	}
	response, err := c.Gate.Client(endpoint.Via, revocations, 0).Do(request)
	if err != nil {
		return c.explain(err, binding.AccessRefused, token)
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	var answer struct {
		Error string `json:"error"`
	}
	_ = json.NewDecoder(response.Body).Decode(&answer) // Without a code, the status speaks.
	return c.explain(&oauth2.RetrieveError{Response: response, ErrorCode: answer.Error}, binding.AccessRefused, token)
}
