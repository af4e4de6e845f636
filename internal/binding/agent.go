package binding

import "time"

// Agent says how to tell the pod's agent of a change of actor.
type Agent struct {
	Type string
	Port int32
	// Token authorizes the call. It is zero if, and only if, Failure says why.
	Token   Token
	Failure *Failure
	// Patience is how long a change may wait for an agent that does not answer.
	Patience time.Duration
	// Handover is set only in what a sidecar holds, and is zero while the agent's answer is awaited.
	Handover Handover
}

// Handover is how the agent took the last change of actor.
type Handover struct {
	Reason  Reason
	Message string
}

// The reasons of a Handover. Only TurnInFlight keeps a switch from completing.
const (
	Refreshed          Reason = "Refreshed"
	ActorUnchanged     Reason = "ActorUnchanged"
	TurnInFlight       Reason = "TurnInFlight"
	AgentUnavailable   Reason = "AgentUnavailable"
	AgentRefused       Reason = "AgentRefused"
	AgentMisconfigured Reason = "AgentMisconfigured"
	AgentUnsupported   Reason = "AgentUnsupported"
)

// Handover returns the failure as the outcome of a change of actor.
func (f *Failure) Handover() Handover { return Handover{Reason: f.Reason, Message: f.Message} }
