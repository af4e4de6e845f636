package github

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	gogithub "github.com/google/go-github/v62/github"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/oauth"
)

// narrowing asks for a token with less access. It is ours, since go-github's drops the permissions that it does not know.
type narrowing struct {
	Parent       string                              `json:"access_token,omitempty"`
	Target       string                              `json:"target,omitempty"`
	Repositories []string                            `json:"repositories,omitempty"`
	Permissions  map[string]v1alpha1.PermissionLevel `json:"permissions,omitempty"`
}

// roomPerRepository is for an installation token's answer, which describes each of its repositories in about 6 KiB.
const roomPerRepository = 16 << 10

// requestToken sends a request for an installation token or a scoped one, whose answers have the same shape.
func (a *app) requestToken(r request, send func(request) (http.Header, error)) (binding.AccessToken, error) {
	var answer struct {
		Token     string             `json:"token"`
		ExpiresAt gogithub.Timestamp `json:"expires_at"`
	}
	r.method, r.answer = http.MethodPost, &answer
	header, err := send(r)
	if err != nil {
		return binding.AccessToken{}, err
	}
	// The expiry is on GitHub's clock, of which the Date header tells whole seconds.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	token, err := oauth.Issue(answer.Token, answer.ExpiresAt.Sub(now))
	if err != nil {
		return binding.AccessToken{}, fmt.Errorf("the provider %s gave a token that %w", a.Name, err)
	}
	return token, nil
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
