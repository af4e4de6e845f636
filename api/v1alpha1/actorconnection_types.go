package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ActorConnection is one person's grant at one provider. It counts only in the manager's namespace. The grant is in the
// Secret of the same name, of type sandboxidentity.dev/grant, with the keys accessToken, refreshToken and expiresAt.
// Two connections for one actor and provider mean logged out.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=sbidconn,categories=sandbox-identity
// +kubebuilder:selectablefield:JSONPath=`.spec.actor`
// +kubebuilder:selectablefield:JSONPath=`.spec.providerRef.name`
// +kubebuilder:printcolumn:name="Actor",type=string,JSONPath=`.spec.actor`
// +kubebuilder:printcolumn:name="Provider",type=string,JSONPath=`.spec.providerRef.name`
// +kubebuilder:printcolumn:name="Account",type=string,JSONPath=`.status.account`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ActorConnection struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec says whose grant this is, and at which provider.
	// +required
	Spec ActorConnectionSpec `json:"spec"`
	// status says whether the grant works.
	// +optional
	Status ActorConnectionStatus `json:"status,omitzero"`
}

// ActorConnectionSpec says whose grant this is, and at which provider.
type ActorConnectionSpec struct {
	// actor is the person, exactly as a SandboxIdentity names them. It cannot be changed.
	// +required
	// +kubebuilder:validation:XValidation:rule="self != ''",message="must not be empty"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed: the grant belongs to that person"
	Actor Actor `json:"actor"`

	// providerRef names the CredentialProvider. It cannot be changed.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed: the grant belongs to that provider"
	ProviderRef Reference `json:"providerRef"`

	// expectedAccount is the GitHub login that the grant must belong to, in any case. Another account's grant is not used.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^\P{Cc}*$`
	ExpectedAccount string `json:"expectedAccount,omitempty"`
}

// ActorConnectionStatus says whether a grant works.
type ActorConnectionStatus struct {
	// account is whom the provider says the grant belongs to.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Account string `json:"account,omitempty"`

	// conditions has Ready: there is a grant, and nothing is known against it.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ActorConnectionList is a list of ActorConnection.
//
// +kubebuilder:object:root=true
type ActorConnectionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []ActorConnection `json:"items"`
}
