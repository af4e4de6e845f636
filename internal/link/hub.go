package link

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/link/linkpb"
)

// maxReportBytes has room for a kept credential on every surface of the largest profile.
const maxReportBytes = 256 << 10

// HubOptions connect a Hub to the rest of the manager. Wake and Rejected must not block.
type HubOptions struct {
	// Authenticate returns the pod that a ServiceAccount token is bound to.
	Authenticate func(context.Context, binding.Token) (binding.Pod, error)
	// Wake is called when a pod's link opens or closes, and when its sidecar reports.
	Wake func(binding.Pod)
	// Rejected is called with a token that a server answered with 401.
	Rejected func(binding.Fingerprint)
}

// Hub is the manager's end of every link. It pushes only what Set is given.
type Hub struct {
	options HubOptions

	mu sync.Mutex
	// streams has, under each pod name, one stream for each UID: a replaced pod's sidecar may linger.
	streams map[podName]map[string]*stream
}

type podName struct{ namespace, name string }

// NewHub returns a hub with no links.
func NewHub(options HubOptions) *Hub {
	return &Hub{options: options, streams: map[podName]map[string]*stream{}}
}

// Set makes wanted the binding of the pod's sidecar, and reports how far it has got. It never waits: Wake is called when
// there is more to tell. Sidecars of the same pod name and another UID get strangers instead.
func (h *Hub) Set(pod binding.Pod, wanted, strangers binding.Binding) binding.Receipt {
	h.mu.Lock()
	defer h.mu.Unlock()
	receipt := binding.Receipt{Delivery: binding.Unlinked}
	for uid, stream := range h.streams[podName{pod.Namespace, pod.Name}] {
		if uid == pod.UID {
			receipt = stream.offer(wanted)
		} else {
			stream.offer(strangers)
		}
	}
	return receipt
}

// Serve accepts links until ctx ends.
func (h *Hub) Serve(ctx context.Context, listener net.Listener, certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) error {
	server := grpc.NewServer(
		grpc.Creds(credentials.NewTLS(&tls.Config{GetCertificate: certificate, MinVersion: tls.VersionTLS13})),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter + pingTimeout, Timeout: pingTimeout, MaxConnectionIdle: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2}),
		grpc.ConnectionTimeout(10*time.Second),
		grpc.MaxConcurrentStreams(2),
		grpc.MaxHeaderListSize(32<<10),
		grpc.MaxRecvMsgSize(maxReportBytes),
		// Links are many and mostly idle, and TLS buffers already.
		grpc.ReadBufferSize(0),
		// A fixed window turns off the ping that gRPC sends after each message to estimate bandwidth.
		grpc.StaticStreamWindowSize(maxReportBytes),
		grpc.StaticConnWindowSize(maxReportBytes),
	)
	linkpb.RegisterLinkServer(server, service{hub: h})
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

type service struct {
	linkpb.UnimplementedLinkServer
	hub *Hub
}

func (s service) Open(wire linkpb.Link_OpenServer) error {
	tokens := metadata.ValueFromIncomingContext(wire.Context(), authorizationKey)
	if len(tokens) != 1 {
		return status.Error(codes.Unauthenticated, "no ServiceAccount token was sent")
	}
	pod, err := s.hub.options.Authenticate(wire.Context(), binding.NewToken(tokens[0]))
	if err != nil {
		return status.Error(codes.Unauthenticated, err.Error())
	}

	ctx, end := context.WithCancelCause(wire.Context())
	defer end(nil)
	stream := newStream(end)
	s.hub.add(pod, stream)
	defer s.hub.remove(pod, stream)
	// Either may block on a silent sidecar. Returning ends the gRPC stream, and so both.
	go func() { end(stream.send(ctx, wire)) }()
	go func() { end(s.hub.receive(pod, stream, wire)) }()
	<-ctx.Done()
	return context.Cause(ctx)
}

func (h *Hub) add(pod binding.Pod, added *stream) {
	defer h.options.Wake(pod)
	h.mu.Lock()
	defer h.mu.Unlock()
	name := podName{pod.Namespace, pod.Name}
	if h.streams[name] == nil {
		h.streams[name] = map[string]*stream{}
	}
	if older := h.streams[name][pod.UID]; older != nil {
		older.end(status.Error(codes.Aborted, "this pod has opened a newer link"))
	}
	h.streams[name][pod.UID] = added
}

func (h *Hub) remove(pod binding.Pod, removed *stream) {
	defer h.options.Wake(pod)
	h.mu.Lock()
	defer h.mu.Unlock()
	name := podName{pod.Namespace, pod.Name}
	if h.streams[name][pod.UID] == removed {
		delete(h.streams[name], pod.UID)
	}
	if len(h.streams[name]) == 0 {
		delete(h.streams, name)
	}
}

func (h *Hub) receive(pod binding.Pod, stream *stream, wire linkpb.Link_OpenServer) error {
	rejections := rate.NewLimiter(10, 100)
	for {
		report, err := wire.Recv()
		if err != nil {
			return err
		}
		if acknowledgement := report.GetAcknowledgement(); acknowledgement != nil && stream.acknowledge(acknowledgement) {
			h.options.Wake(pod)
		}
		if rejected := report.GetRejected(); rejected != "" && rejections.Allow() {
			h.options.Rejected(binding.Fingerprint(rejected))
			h.options.Wake(pod)
		}
	}
}
