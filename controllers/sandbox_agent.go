package controllers

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/agents"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// agentTokenLife leaves, at its half, room for the clocks of two nodes to differ.
const agentTokenLife = 5 * time.Minute

// agentToken is a signed token and what it was made from. It is kept so that a reconcile neither signs nor pushes.
type agentToken struct {
	spec          v1alpha1.Agent
	secretVersion string
	annotations   map[string]string
	token         binding.Token
	renewAt       time.Time
}

// planAgent returns the agent's part of the binding, or nil if the profile has no agent.
func planAgent(s *sandbox, now time.Time) *binding.Agent {
	spec := s.profile.Spec.Agent
	if spec == nil {
		return nil
	}
	// The sidecar gives up on the agent before the manager would give up on the sidecar.
	agent := &binding.Agent{Type: string(spec.Type), Port: spec.Port, Patience: s.bindTimeout() - 2*settlingMargin}
	if s.agentSecret == nil {
		agent.Failure = binding.Failf(binding.AgentMisconfigured,
			"the agent of the profile %s needs the Secret %s in the manager's namespace: create it", s.profile.Name, spec.SecretRef.Name)
		return agent
	}
	kept := &s.progress.agentToken
	if *spec != kept.spec || s.agentSecret.ResourceVersion != kept.secretVersion || !maps.Equal(s.pod.Annotations, kept.annotations) || !now.Before(kept.renewAt) {
		*kept = agentToken{spec: *spec, secretVersion: s.agentSecret.ResourceVersion, annotations: s.pod.Annotations}
		if kept.token, agent.Failure = signForAgent(spec.Type, s.agentSecret, s.pod, now.Add(agentTokenLife)); agent.Failure == nil {
			kept.renewAt = now.Add(agentTokenLife / 2)
		}
	}
	agent.Token = kept.token
	return agent
}

func signForAgent(kind v1alpha1.AgentType, secret *corev1.Secret, pod *corev1.Pod, expires time.Time) (binding.Token, *binding.Failure) {
	adapter := agents.Adapters()[string(kind)]
	if adapter == nil {
		return binding.Token{}, binding.Failf(binding.AgentUnsupported, "the manager does not know the agent type %s: upgrade it", kind)
	}
	key, err := keyutil.ParsePrivateKeyPEM([]byte(binding.Typed(secret.Data[v1alpha1.PrivateKeyKey])))
	if err != nil {
		return binding.Token{}, binding.Failf(binding.AgentMisconfigured,
			"the Secret %s has no private key in PEM under %s: put the agent's there", secret.Name, v1alpha1.PrivateKeyKey)
	}
	token, err := adapter.Sign(key, func(name string) (string, string) {
		name = v1alpha1.AgentAnnotationPrefix + name
		return pod.Annotations[name], name
	}, expires)
	if err != nil {
		return binding.Token{}, binding.Failf(binding.AgentMisconfigured, "%v", err)
	}
	return token, nil
}

func agentCondition(agent *binding.Agent, handover binding.Handover) metav1.Condition {
	switch {
	case agent.Failure != nil:
		return failed(agent.Failure)
	case handover.Reason == "":
		return unmet(string(binding.AgentUnsupported), "this pod's sidecar is too old to tell an agent of a change of actor: create the pod again")
	case handover.Reason == binding.Refreshed || handover.Reason == binding.ActorUnchanged:
		return met(string(handover.Reason), handover.Message)
	default:
		return unmet(string(handover.Reason), handover.Message)
	}
}
