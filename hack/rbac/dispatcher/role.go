// Package dispatcher holds the markers from which the dispatcher's roles are generated.
package dispatcher

// The ClusterRole is for a RoleBinding in each namespace of sandboxes. kubectl wait needs list and watch.
// +kubebuilder:rbac:groups=sandboxidentity.dev,resources=sandboxidentities,verbs=get;list;watch;patch

// The Role, in the manager's namespace, lets a dispatcher connect people. It cannot read their grants.
// +kubebuilder:rbac:namespace=sandbox-identity-system,groups=sandboxidentity.dev,resources=actorconnections,verbs=get;list;watch;create;patch;delete
