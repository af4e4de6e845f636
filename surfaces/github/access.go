package github

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	gogithub "github.com/google/go-github/v62/github"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// narrowing asks for a token with less access. It is ours, since go-github's drops the permissions that it does not know.
type narrowing struct {
	Parent       string                              `json:"access_token,omitempty"`
	Target       string                              `json:"target,omitempty"`
	Repositories []string                            `json:"repositories,omitempty"`
	Permissions  map[string]v1alpha1.PermissionLevel `json:"permissions,omitempty"`
}

// requestToken sends a request for an installation token or a scoped one, whose answers have the same shape.
func requestToken(ctx context.Context, client *gogithub.Client, path string, body narrowing, options ...gogithub.RequestOption) (binding.AccessToken, error) {
	request, err := client.NewRequest(http.MethodPost, path, body, options...)
	if err != nil {
		return binding.AccessToken{}, err
	}
	var answer gogithub.InstallationToken
	response, err := client.Do(ctx, request, &answer)
	if err != nil {
		return binding.AccessToken{}, err
	}
	if answer.GetToken() == "" {
		return binding.AccessToken{}, errors.New("the answer held no token")
	}
	now, expires := time.Now(), answer.GetExpiresAt().Time
	// The expiry is on GitHub's clock, of which the Date header tells whole seconds.
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil && !expires.IsZero() {
		expires = now.Add(expires.Sub(date))
	}
	return binding.Issued(binding.NewToken(answer.GetToken()), now, expires), nil
}

// perOwner mints a token for each owner, all at once. Owners that GitHub refuses are left out and named in the message,
// unless none is left: a person need not belong to every organization of a profile.
func perOwner(access v1alpha1.GitHubAccessList, mint func(v1alpha1.GitHubAccess) (binding.AccessToken, error)) (binding.Credential, error) {
	tokens, errs := make([]binding.AccessToken, len(access)), make([]error, len(access))
	var minting sync.WaitGroup
	for i, entry := range access {
		minting.Go(func() { tokens[i], errs[i] = mint(entry) })
	}
	minting.Wait()

	var (
		credential binding.Credential
		refusals   []string
	)
	for i, entry := range access {
		err := errs[i]
		switch status := statusOf(err); {
		case err == nil:
			tokens[i].Owner = entry.Owner
			credential.Tokens = append(credential.Tokens, tokens[i])
		case status == http.StatusForbidden || status == http.StatusUnprocessableEntity:
			refusals = append(refusals, "no access to "+entry.Owner+" ("+err.Error()+"): check the profile against the App's installation")
		case binding.FailureOf(err).Reason == binding.AccessRefused:
			refusals = append(refusals, err.Error())
		default:
			return binding.Credential{}, err
		}
	}
	credential.Message = strings.Join(refusals, "; ")
	if len(credential.Tokens) == 0 {
		return binding.Credential{}, binding.Failf(binding.AccessRefused, "%s", credential.Message)
	}
	return credential, nil
}
