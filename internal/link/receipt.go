package link

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/link/linkpb"
)

// What an acknowledgement says goes into a status, which the API server would refuse, again and again, past these.
const (
	maxText        = 1024
	maxGitHubLogin = 128
	maxTokens      = 8
)

var isReason = regexp.MustCompile(`^([A-Z][A-Za-z]{0,63})?$`).MatchString

// encodeKept describes, without their secrets, the credentials that are held although the push had none.
func encodeKept(pushed, held binding.Binding, now time.Time) map[string]*linkpb.Credential {
	kept, offered := map[string]*linkpb.Credential{}, pushed.Credentials()
	for id, credential := range held.Surfaces() {
		if len(credential.Tokens) > 0 && len(offered[id].Tokens) == 0 {
			encoded := encodeCredential(*credential, now)
			for _, token := range encoded.GetTokens() {
				token.Token = ""
			}
			kept[string(id)] = encoded
		}
	}
	return kept
}

// decodeReceipt takes an acknowledgement that no sidecar of ours could have sent for a refusal.
func decodeReceipt(acknowledgement *linkpb.Acknowledgement, pushed binding.Binding, now time.Time) binding.Receipt {
	if text := acknowledgement.GetError(); text != "" {
		return refusal(text)
	}
	handover := acknowledgement.GetHandover()
	if !isReason(handover.GetReason()) || handover != nil && pushed.Agent == nil {
		return refusal("its acknowledgement has an impossible answer from the agent")
	}
	receipt := binding.Receipt{
		Delivery: binding.Acknowledged,
		Handover: binding.Handover{Reason: binding.Reason(handover.GetReason()), Message: clip(handover.GetMessage())},
	}
	if len(acknowledgement.GetKept()) == 0 {
		return receipt
	}
	receipt.Kept = map[binding.SurfaceID]binding.Credential{}
	for id, offered := range pushed.Surfaces() {
		if wire := acknowledgement.GetKept()[string(id)]; canKeep(id, wire, *offered) {
			receipt.Kept[id] = decodeKept(wire, now)
		}
	}
	if len(receipt.Kept) != len(acknowledgement.GetKept()) {
		return refusal("its acknowledgement names a credential that it cannot have kept")
	}
	return receipt
}

func refusal(text string) binding.Receipt {
	return binding.Receipt{Delivery: binding.Refused, Error: clip(text)}
}

func clip(text string) string { return fmt.Sprintf("%.*s", maxText, text) }

func canKeep(id binding.SurfaceID, wire *linkpb.Credential, offered binding.Credential) bool {
	return len(offered.Tokens) == 0 && wire.GetKey() == string(offered.Key) &&
		slices.Contains([]binding.State{binding.User, binding.Bot}, binding.State(wire.GetState())) && isReason(wire.GetReason()) &&
		(id != binding.GitHubSurface || len(wire.GetLogin()) <= maxGitHubLogin) && len(wire.GetTokens()) > 0 && len(wire.GetTokens()) <= maxTokens
}

// decodeKept leaves out what no status shows.
func decodeKept(wire *linkpb.Credential, now time.Time) binding.Credential {
	kept := decodeCredential(wire, now)
	kept.Message, kept.Account = clip(kept.Message), binding.Account{Login: clip(kept.Account.Login)}
	// Tokens are minted with whole seconds. Rounding undoes the time on the wire, so the status does not move.
	for i, token := range kept.Tokens {
		kept.Tokens[i] = binding.AccessToken{IssuedAt: token.IssuedAt.Round(time.Second), ExpiresAt: token.ExpiresAt.Round(time.Second)}
	}
	return kept
}
