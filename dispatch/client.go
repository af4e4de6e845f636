// Package dispatch is the client for programs that deliver people's messages to sandboxes. [Client.Turn] makes a sandbox
// act as the speaker for the length of one message, and [Client.Connect] returns the link at which a person connects an
// account.
//
// It needs only the role sandbox-identity-dispatcher. It reads no pod, profile or Secret, and never sees a token.
package dispatch

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
)

// The defaults of [Options].
const (
	DefaultManagerNamespace = "sandbox-identity-system"
	// DefaultTimeout is above the longest bindTimeoutSeconds that a profile can have.
	DefaultTimeout = 30 * time.Second
)

const (
	identities  = "sandboxidentities"
	connections = "actorconnections"
)

// WatchScope says how much one watch covers. A watch opens at its first use, and closes some minutes after its last.
type WatchScope int

const (
	// WatchNamespace keeps one watch for each namespace in use. A RoleBinding in each is enough.
	WatchNamespace WatchScope = iota
	// WatchCluster keeps one watch for all namespaces, and needs a ClusterRoleBinding.
	WatchCluster
	// WatchObject keeps one watch for each sandbox in use. It suits a process that serves few of very many.
	WatchObject
)

// Options configure a [Client]. The zero value works.
type Options struct {
	// Watch is WatchNamespace by default.
	Watch WatchScope
	// Timeout bounds each Bind, Release, Connect and Disconnect, but not the function that Turn runs.
	Timeout time.Duration
	// ManagerNamespace is where the connections are.
	ManagerNamespace string
}

// Client switches sandboxes and connects people. It is safe for concurrent use, and a process needs only one.
type Client struct {
	rest             rest.Interface
	timeout          time.Duration
	managerNamespace string
	sandboxes        *watches[*v1alpha1.SandboxIdentity]
	connections      *watches[*v1alpha1.ActorConnection]
	stop             context.CancelFunc
}

// New returns a client, and sends no request yet. Unless the config sets a rate limit, it has none: client-go's default
// would hold a process to five switches a second.
func New(config *rest.Config, options Options) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.QPS = "/apis", cmp.Or(config.QPS, -1)
	config.UserAgent = cmp.Or(config.UserAgent, rest.DefaultKubernetesUserAgent())
	config.ContentConfig = rest.ContentConfig{
		GroupVersion: new(v1alpha1.GroupVersion), ContentType: runtime.ContentTypeJSON,
		NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}
	api, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}

	connectionScope := options.Watch
	if connectionScope == WatchCluster {
		connectionScope = WatchNamespace
	}
	running, stop := context.WithCancel(context.Background())
	return &Client{
		rest:             api,
		timeout:          cmp.Or(options.Timeout, DefaultTimeout),
		managerNamespace: cmp.Or(options.ManagerNamespace, DefaultManagerNamespace),
		sandboxes:        newWatches(running, api, identities, &v1alpha1.SandboxIdentity{}, options.Watch),
		connections:      newWatches(running, api, connections, &v1alpha1.ActorConnection{}, connectionScope),
		stop:             stop,
	}, nil
}

// Close ends the watches. Calls that wait on them return [ErrClosed], and a running Turn is cancelled and released.
func (c *Client) Close() { c.stop() }
