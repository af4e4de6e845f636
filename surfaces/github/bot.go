package github

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	gogithub "github.com/google/go-github/v62/github"
	"golang.org/x/sync/errgroup"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/grants"
	"github.com/sandbox-identity/sandbox-identity/surfaces"
)

// Bot implements surfaces.GitHub.
func (s *Surface) Bot(provider surfaces.Provider, access v1alpha1.GitHubAccessList) surfaces.Source {
	return surfaces.Source{
		Key:      provider.Key("bot", accessKey(access)),
		Revision: provider.Revision(""),
		Issues:   true,
		Mint: func(ctx context.Context, _ time.Duration, _ binding.Token) (binding.Credential, error) {
			app, err := s.appOf(provider)
			if err != nil {
				return binding.Credential{}, err
			}
			return app.mintBot(ctx, access)
		},
	}
}

func (a *app) mintBot(ctx context.Context, access v1alpha1.GitHubAccessList) (binding.Credential, error) {
	var (
		credential binding.Credential
		slug       string
		calls      errgroup.Group
	)
	calls.Go(func() (err error) {
		slug, err = a.slug(ctx)
		return err
	})
	calls.Go(func() (err error) {
		credential, err = perOwner(access, func(entry v1alpha1.GitHubAccess) (binding.AccessToken, error) {
			return a.installationToken(ctx, entry)
		})
		return err
	})
	if err := calls.Wait(); err != nil {
		return binding.Credential{}, err
	}

	// A commit links to the bot by its user's id, which is not the App's.
	var account grants.Account
	err := whileSettling(ctx, credential.Tokens[0], func() (err error) {
		account, err = a.account(ctx, credential.Tokens[0].Token, slug+"[bot]")
		return err
	})
	account.Name = ""
	credential.State, credential.Account = binding.Bot, author(a.Provider, account)
	return credential, err
}

func (a *app) installationToken(ctx context.Context, access v1alpha1.GitHubAccess) (token binding.AccessToken, err error) {
	installed, err := a.installation(ctx, access.Owner)
	if err != nil {
		return token, err
	}
	err = a.asApp(func(client *gogithub.Client) (err error) {
		token, err = requestToken(ctx, client, fmt.Sprintf("app/installations/%d/access_tokens", installed.ID),
			narrowing{Repositories: access.Repositories, Permissions: access.Permissions})
		return err
	})
	return token, err
}

// installation has every permission, where go-github's has only those that it knows.
type installation struct {
	ID          int64                               `json:"id"`
	Permissions map[string]v1alpha1.PermissionLevel `json:"permissions"`
}

func (a *app) installation(ctx context.Context, owner string) (installation, error) {
	var found installation
	for _, kind := range []string{"orgs", "users"} {
		err := a.asApp(func(client *gogithub.Client) error {
			request, err := client.NewRequest(http.MethodGet, kind+"/"+owner+"/installation", nil)
			if err == nil {
				_, err = client.Do(ctx, request, &found)
			}
			return err
		})
		if statusOf(err) != http.StatusNotFound {
			return found, err
		}
	}
	return found, binding.Failf(binding.AccessRefused, "the App of the provider %s is not installed on %s: install it there", a.Name, owner)
}

// CheckAccess implements surfaces.GitHub.
func (s *Surface) CheckAccess(ctx context.Context, provider surfaces.Provider, access v1alpha1.GitHubAccessList) error {
	app, err := s.appOf(provider)
	if err != nil {
		return err
	}
	levels := []v1alpha1.PermissionLevel{"read", "write", "admin"}
	for _, entry := range access {
		installed, err := app.installation(ctx, entry.Owner)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(entry.Permissions)) {
			if slices.Index(levels, installed.Permissions[name]) < slices.Index(levels, entry.Permissions[name]) {
				return binding.Failf(binding.AccessRefused,
					"the App of the provider %s lacks the permission %s: %s on %s: add it in the App's settings, and approve it there",
					provider.Name, name, entry.Permissions[name], entry.Owner)
			}
		}
	}
	return nil
}
