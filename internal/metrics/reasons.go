package metrics

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// reasonPending is that of an object whose status is not yet about its spec.
const reasonPending = "Pending"

// A status is read back from the API server, where it may hold any text. So only these words become labels.
var (
	states  = sets.New(string(v1alpha1.SurfaceUser), string(v1alpha1.SurfaceBot), string(v1alpha1.SurfaceLoggedOut))
	reasons = sets.New("",
		v1alpha1.ReasonBound, v1alpha1.ReasonPodNotFound, v1alpha1.ReasonPodTerminating, v1alpha1.ReasonPodFinished,
		v1alpha1.ReasonNoSidecar, v1alpha1.ReasonSidecarNotLinked, v1alpha1.ReasonSidecarUnresponsive,
		v1alpha1.ReasonTurnInFlight, v1alpha1.ReasonPushFailed,
		v1alpha1.ReasonConnected, v1alpha1.ReasonAnswerLost, v1alpha1.ReasonVerified, v1alpha1.ReasonNotNeeded,
		string(binding.NoActor), string(binding.Denied), string(binding.NotConnected), string(binding.GrantRevoked),
		string(binding.GrantInvalid), string(binding.AccountMismatch), v1alpha1.ReasonAccountInUse,
		string(binding.DuplicateConnection), string(binding.AccessRefused),
		string(binding.ProviderUnavailable), string(binding.ProviderNotFound), string(binding.ProviderMisconfigured),
		string(binding.ProfileNotFound), string(binding.NamespaceNotSelected), string(binding.IdentityNotFound),
	)
)

func known(words sets.Set[string], word string) string {
	if words.Has(word) {
		return word
	}
	return "Other"
}
