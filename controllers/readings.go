package controllers

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/grants"
)

// readings parses each version of a cached grant once. Every reconcile of a sandbox needs all of its actor's.
type readings struct {
	// latest holds a *reading by the Secret's name.
	latest sync.Map
}

type reading struct {
	uid      types.UID
	version  string
	grant    grants.Grant
	revision binding.Fingerprint
	invalid  error
}

func (r *readings) of(secret *corev1.Secret) *reading {
	stored, _ := r.latest.Load(secret.Name)
	if last, ok := stored.(*reading); ok && last.uid == secret.UID && last.version == secret.ResourceVersion {
		return last
	}
	grant, err := grants.Parse(secret)
	read := &reading{uid: secret.UID, version: secret.ResourceVersion, grant: grant, revision: grant.Revision(), invalid: err}
	r.latest.Store(secret.Name, read)
	return read
}

func (r *readings) forget(name string) { r.latest.Delete(name) }
