package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/sandbox-identity/sandbox-identity/internal/podspec"
	"github.com/sandbox-identity/sandbox-identity/test/rig"
	"github.com/sandbox-identity/sandbox-identity/test/rounds"
	"github.com/sandbox-identity/sandbox-identity/test/standin/github"
	"github.com/sandbox-identity/sandbox-identity/test/standin/oauth"
)

// caller is an agent's set of clients: behind the sidecar, or direct and holding the tokens itself.
type caller struct {
	sandbox   *rig.Sandbox
	env       []string
	http      *http.Client
	api       string
	analytics *mcp.ClientSession
}

// measureClients times each of the agent's clients through the sidecar, and direct.
func measureClients(ctx context.Context, sandbox *rig.Sandbox) ([]row, error) {
	if err := sandbox.Clone(ctx); err != nil {
		return nil, err
	}
	hub := sandbox.Tenant.GitHub
	hub.Configure(func(settings *github.Settings) { settings.APIRequestsPerHour = 0 })
	mcp.AddTool(sandbox.Tenant.Analytics.SDK(), &mcp.Tool{Name: "dump"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Repeat("one of many rows; ", 10<<20/18)}}}, nil, nil
	})
	proxied := caller{sandbox: sandbox, env: sandbox.Env(), http: &http.Client{Transport: &http.Transport{}}, api: sandbox.Layout.URL(podspec.RESTRoute)}
	direct, err := directCaller(ctx, sandbox)
	if err != nil {
		return nil, err
	}
	defer direct.analytics.Close()
	if proxied.analytics, err = sandbox.ConnectMCP(ctx, "analytics"); err != nil {
		return nil, err
	}

	var rows []row
	measure := func(name string, n int, of func(caller) rounds.Step) error {
		times, err := compare(ctx, name, planOf(n), of(proxied), of(direct))
		if err == nil {
			rows = append(rows, times.median(name, "direct"))
		}
		return err
	}
	err = errors.Join(
		measure("REST call", 2000, caller.getUser),
		measure("MCP call", 2000, func(c caller) rounds.Step { return c.callTool("whoami") }),
		measure("MCP call, 10 MB result", 10, func(c caller) rounds.Step { return c.callTool("dump") }),
		measure("gh api user", 30, func(c caller) rounds.Step { return c.shell("", "gh api user") }),
		measure("git ls-remote", 50, func(c caller) rounds.Step { return c.shell("", "git ls-remote origin") }),
	)
	for _, size := range []struct{ megabytes, rounds int }{{1, 20}, {64, 5}} {
		// Each push replaces the branch with a commit of new, incompressible bytes.
		commit := fmt.Sprintf("rm -rf ../up; git init -q -b big ../up; cd ../up; head -c %d /dev/urandom >data; git add data; "+
			"git -c user.name=Bench -c user.email=bench@example.test commit -qm Data", size.megabytes<<20)
		remote := hub.URL() + "/acme/app.git"
		err = errors.Join(err,
			measure(fmt.Sprintf("git push, %d MB", size.megabytes), size.rounds, func(c caller) rounds.Step { return c.shell(commit, "git -C ../up push -qf "+remote+" big") }),
			measure(fmt.Sprintf("git clone, %d MB", size.megabytes), size.rounds, func(c caller) rounds.Step {
				return c.shell("rm -rf ../down", "git clone -q --bare --single-branch -b big "+remote+" ../down")
			}),
		)
	}
	return rows, err
}

// directCaller reaches the services over the same network as the sidecar does.
func directCaller(ctx context.Context, sandbox *rig.Sandbox) (caller, error) {
	world, tenant := sandbox.World, sandbox.Tenant
	atGitHub, githubErr := tenant.GitHub.IssueGrant("carol-gh", github.GrantOptions{})
	atSSO, ssoErr := tenant.SSO.IssueGrant("carol", oauth.GrantOptions{})
	site, urlErr := url.Parse(tenant.GitHub.URL())
	if err := errors.Join(githubErr, ssoErr, urlErr); err != nil {
		return caller{}, err
	}
	bearer := func(token string) *http.Client {
		return &http.Client{Transport: &oauth2.Transport{Base: world.Network.Transport(), Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})}}
	}
	// The header spares git the 401 that a credential helper would cost. Over HTTP/2, some versions of git hang
	// on a chunked push.
	basic := &http.Request{Header: http.Header{}}
	basic.SetBasicAuth("x-access-token", atGitHub.AccessToken)
	direct := caller{sandbox: sandbox, http: bearer(atGitHub.AccessToken), api: tenant.GitHub.APIURL(), env: []string{
		"HOME=" + sandbox.Home, "PATH=" + world.Path(), "HTTPS_PROXY=" + world.Network.ProxyURL(),
		"SSL_CERT_FILE=" + world.NetworkCAFile(), "GIT_SSL_CAINFO=" + world.NetworkCAFile(),
		"GH_HOST=" + site.Host, "GH_ENTERPRISE_TOKEN=" + atGitHub.AccessToken, "GH_NO_UPDATE_NOTIFIER=1",
		"GIT_CONFIG_PARAMETERS='http.version=HTTP/1.1' 'http.extraHeader=Authorization: " + basic.Header.Get("Authorization") + "'",
	}}
	var err error
	direct.analytics, err = mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil).
		Connect(ctx, &mcp.StreamableClientTransport{Endpoint: tenant.Analytics.URL(), HTTPClient: bearer(atSSO.AccessToken)}, nil)
	return direct, err
}

func (c caller) getUser() rounds.Step {
	return rounds.Timed(func(context.Context) error {
		response, err := c.http.Get(c.api + "/user")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", response.Status, body)
		}
		return err
	})
}

func (c caller) callTool(tool string) rounds.Step {
	return rounds.Timed(func(ctx context.Context) error {
		_, err := rig.CallTool(ctx, c.analytics, tool, nil)
		return err
	})
}

// shell times the script, but not its preparation.
func (c caller) shell(preparation, script string) rounds.Step {
	run := func(ctx context.Context, script string) error {
		command := c.sandbox.Command(ctx, "sh", "-ec", script)
		command.Env, command.WaitDelay = c.env, time.Second
		_, err := rig.Output(command)
		return err
	}
	return func(ctx context.Context) (time.Duration, error) {
		if err := run(ctx, preparation); err != nil {
			return 0, err
		}
		return rounds.Timed(func(ctx context.Context) error { return run(ctx, script) })(ctx)
	}
}
