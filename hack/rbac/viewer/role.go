// Package viewer holds the markers from which the viewer's role is generated.
package viewer

// Connections are left out, since they say who has access to what.
// +kubebuilder:rbac:groups=sandboxidentity.dev,resources=sandboxidentities;sandboxidentityprofiles;credentialproviders,verbs=get;list;watch
