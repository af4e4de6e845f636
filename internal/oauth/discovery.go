package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/expirable"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/sync/singleflight"
)

// Discovery finds OAuth servers' metadata, and remembers it for an hour.
type Discovery struct {
	http    *http.Client
	known   *expirable.LRU[string, *oauthex.AuthServerMeta]
	lookups singleflight.Group
}

// NewDiscovery returns a Discovery that knows nothing yet.
func NewDiscovery(client *http.Client) *Discovery {
	return &Discovery{http: client, known: expirable.NewLRU[string, *oauthex.AuthServerMeta](256, nil, time.Hour)}
}

// Find returns the metadata of the issuer or, if that is empty, of the server that protects the resource.
func (d *Discovery) Find(ctx context.Context, issuer, resource string) (*oauthex.AuthServerMeta, error) {
	key := issuer + " " + resource
	if metadata, ok := d.known.Get(key); ok {
		return metadata, nil
	}
	found, err, _ := d.lookups.Do(key, func() (any, error) {
		metadata, err := d.find(context.WithoutCancel(ctx), issuer, resource)
		if err == nil {
			d.known.Add(key, metadata)
		}
		return metadata, err
	})
	return found.(*oauthex.AuthServerMeta), err
}

func (d *Discovery) find(ctx context.Context, issuer, resource string) (*oauthex.AuthServerMeta, error) {
	if issuer == "" {
		var err error
		if issuer, err = d.issuerOf(ctx, resource); err != nil {
			return nil, err
		}
	}
	metadata, err := auth.GetAuthServerMetadata(ctx, strings.TrimRight(issuer, "/"), d.http)
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the metadata of %s: %w", issuer, err)
	case metadata == nil:
		return nil, fmt.Errorf("%s publishes no OAuth or OpenID metadata", issuer)
	case !strings.HasPrefix(metadata.TokenEndpoint, "https://"):
		return nil, fmt.Errorf("the token endpoint of %s is not an https:// URL", issuer)
	}
	return metadata, nil
}

// issuerOf follows the MCP authorization spec: the address in the server's 401, and else RFC 9728's well-known ones.
func (d *Discovery) issuerOf(ctx context.Context, resource string) (string, error) {
	address, err := url.Parse(resource)
	if err != nil {
		return "", err
	}
	origin := address.Scheme + "://" + address.Host
	wellKnown := origin + "/.well-known/oauth-protected-resource"
	places, err := d.advertised(ctx, resource)
	if err != nil {
		return "", err
	}
	places = append(places, wellKnown+strings.TrimRight(address.EscapedPath(), "/"), wellKnown)

	var first error
	for _, place := range slices.Compact(places) {
		// The metadata must be about this server, which may name itself with or without a slash, or by its origin.
		for _, name := range []string{strings.TrimRight(resource, "/"), strings.TrimRight(resource, "/") + "/", origin} {
			metadata, err := oauthex.GetProtectedResourceMetadata(ctx, place, name, d.http)
			if err == nil && len(metadata.AuthorizationServers) > 0 {
				return metadata.AuthorizationServers[0], nil
			}
			first = cmp.Or(first, err, errors.New("its metadata names no authorization server"))
		}
	}
	return "", fmt.Errorf("finding the OAuth server of %s: %w", resource, first)
}

func (d *Discovery) advertised(ctx context.Context, resource string) ([]string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, resource, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	response, err := d.http.Do(request)
	if err != nil {
		return nil, err
	}
	_ = response.Body.Close()
	// A challenge that does not parse advertises nothing.
	challenges, _ := oauthex.ParseWWWAuthenticate(response.Header.Values("WWW-Authenticate"))
	var places []string
	for _, challenge := range challenges {
		if place := challenge.Params["resource_metadata"]; strings.HasPrefix(place, "https://") {
			places = append(places, place)
		}
	}
	return places, nil
}
