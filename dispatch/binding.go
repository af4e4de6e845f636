package dispatch

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
)

// Binding is a switch that the pod's sidecar has acknowledged. It says whom the agent acted as at that moment.
type Binding struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	// PodUID is the pod that acknowledged. Deliver the message to this one, and to no later pod of the same name.
	PodUID types.UID `json:"podUID"`
	Actor  string    `json:"actor"`
	// Turn is this attempt's, as the status and the audit log show it.
	Turn string `json:"turn"`
	// Prompt is one sentence that says who the agent now is, fit to put before the message.
	Prompt string `json:"prompt"`
	// GitHub is nil if the profile has no GitHub surface.
	GitHub *v1alpha1.GitHubStatus `json:"github,omitempty"`
	// MCPServers has an entry for each server of the profile.
	MCPServers []v1alpha1.MCPServerStatus `json:"mcpServers,omitempty"`
	// Warnings say, with the next step, why a surface does not act as the actor.
	Warnings []string `json:"warnings,omitempty"`

	uid types.UID
}

func bindingOf(confirmed *v1alpha1.SandboxIdentity) *Binding {
	status := confirmed.Status.DeepCopy()
	b := &Binding{
		Namespace: confirmed.Namespace, Pod: confirmed.Name, PodUID: podOf(confirmed),
		Actor: string(status.Actor), Turn: status.Turn, GitHub: status.GitHub,
		Prompt: conditionOf(status.Conditions, v1alpha1.ConditionReady).Message,
		uid:    confirmed.UID,
	}
	if status.MCP != nil {
		b.MCPServers = status.MCP.Servers
	}
	for _, kind := range []string{v1alpha1.ConditionGitHubBound, v1alpha1.ConditionMCPBound} {
		bound := conditionOf(status.Conditions, kind)
		repeats := len(b.Warnings) > 0 && b.Warnings[0] == bound.Message
		if b.Actor != "" && bound.Status == metav1.ConditionFalse && bound.Reason != v1alpha1.ReasonNotConfigured && !repeats {
			b.Warnings = append(b.Warnings, bound.Message)
		}
	}
	return b
}

func podOf(identity *v1alpha1.SandboxIdentity) types.UID {
	if owner := metav1.GetControllerOfNoCopy(identity); owner != nil {
		return owner.UID
	}
	return ""
}

// claim is a turn that was written, or may have been, to one very object. The zero claim is none. One that
// is known only by its turn has no uid and no actor.
type claim struct {
	key  types.NamespacedName
	uid  types.UID
	spec v1alpha1.SandboxIdentitySpec
	// inFlightAt is the resourceVersion of a patch that got no answer. While the object has it, that patch can still land.
	inFlightAt string
}

// lostIn says why the latest version, which may be nil, is no longer this turn's.
func (c claim) lostIn(latest *v1alpha1.SandboxIdentity) error {
	switch {
	case latest == nil || c.uid != "" && latest.UID != c.uid || latest.DeletionTimestamp != nil:
		return failf(ErrReplaced, "the sandbox %s was deleted or replaced", c.key)
	case latest.Spec.Turn == c.spec.Turn && (c.spec.Actor == "" || latest.Spec.Actor == c.spec.Actor), latest.ResourceVersion == c.inFlightAt:
		return nil
	}
	return supersededBy(latest)
}

func supersededBy(latest *v1alpha1.SandboxIdentity) error {
	if latest.Spec.Actor == "" {
		return failf(ErrSuperseded, "somebody else released the sandbox %s", keyOf(latest))
	}
	return failf(ErrSuperseded, "somebody else switched the sandbox %s to %q, in the turn %q", keyOf(latest), latest.Spec.Actor, latest.Spec.Turn)
}
