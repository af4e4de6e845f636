package link

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/link/linkpb"
)

// resendAfter is the least time before the same binding is pushed again.
const resendAfter = 500 * time.Millisecond

// stream is the manager's end of one link. Only the latest binding matters, so a slow sidecar skips the ones between.
type stream struct {
	end    context.CancelCauseFunc
	unsent chan struct{}

	mu       sync.Mutex
	number   uint64
	latest   binding.Binding
	pushedAt time.Time
	answered bool
	receipt  binding.Receipt
}

func newStream(end context.CancelCauseFunc) *stream {
	return &stream{end: end, unsent: make(chan struct{}, 1)}
}

// offer pushes a binding unless the sidecar has it, or is about to.
func (s *stream) offer(wanted binding.Binding) binding.Receipt {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.number == 0 || !reflect.DeepEqual(wanted, s.latest):
		s.latest, s.receipt = wanted, binding.Receipt{Delivery: binding.Sent}
	case s.receipt.NeedsPush(time.Now()) && s.answered && time.Since(s.pushedAt) >= resendAfter:
		// The receipt stands until the sidecar says otherwise.
	default:
		return s.receipt
	}
	s.number, s.pushedAt, s.answered = s.number+1, time.Now(), false
	select {
	case s.unsent <- struct{}{}:
	default:
	}
	return s.receipt
}

func (s *stream) send(ctx context.Context, wire linkpb.Link_OpenServer) error {
	for sent := uint64(0); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.unsent:
		}
		s.mu.Lock()
		number, latest := s.number, s.latest
		s.mu.Unlock()
		if number == sent {
			continue
		}
		if err := wire.Send(encodePush(number, latest, time.Now())); err != nil {
			return err
		}
		sent = number
	}
}

// acknowledge records the answer to the latest push, and reports whether this is it.
func (s *stream) acknowledge(acknowledgement *linkpb.Acknowledgement) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	final := s.answered && s.receipt.Handover.Reason != binding.TurnInFlight
	if s.number == 0 || acknowledgement.GetNumber() != s.number || final {
		return false
	}
	s.answered = true
	if text := acknowledgement.GetError(); text != "" {
		s.receipt = binding.Receipt{Delivery: binding.Refused, Error: text}
	} else {
		handover := acknowledgement.GetHandover()
		s.receipt = binding.Receipt{
			Delivery: binding.Acknowledged, Kept: decodeKept(acknowledgement.GetKept(), time.Now()),
			Handover: binding.Handover{Reason: binding.Reason(handover.GetReason()), Message: handover.GetMessage()},
		}
	}
	return true
}
