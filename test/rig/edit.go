package rig

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
)

// EditProfile changes the tenant's profile, and waits until the manager has found the new one Ready.
func (t *Tenant) EditProfile(ctx context.Context, change func(*v1alpha1.SandboxIdentityProfileSpec)) error {
	profile := &v1alpha1.SandboxIdentityProfile{}
	if err := t.Client.Get(ctx, client.ObjectKey{Name: t.Profile}, profile); err != nil {
		return err
	}
	patch := client.MergeFrom(profile.DeepCopy())
	change(&profile.Spec)
	if err := t.Client.Patch(ctx, profile, patch); err != nil {
		return err
	}
	return t.AwaitReady(ctx, profile, &profile.Status.Conditions)
}

// ExpireGrant says in an imported grant's Secret that its access token has run out, so that the next use refreshes it.
func (t *Tenant) ExpireGrant(ctx context.Context, actor, provider string) error {
	patch := fmt.Appendf(nil, `{"stringData":{%q:%q}}`, v1alpha1.ExpiresAtKey, time.Now().Add(-time.Minute).Format(time.RFC3339))
	return t.Client.Patch(ctx, Secret(Connection(actor, provider).Name, nil), client.RawPatch(types.MergePatchType, patch))
}
