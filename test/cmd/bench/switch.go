package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/test/rig"
	"github.com/sandbox-identity/sandbox-identity/test/rounds"
)

var speakers = []v1alpha1.Actor{"alice", "bob"}

// measureSwitch times a change of actor with cached tokens, from sending the patch until a watcher sees Ready.
func measureSwitch(ctx context.Context, sandbox *rig.Sandbox) (rows []row, err error) {
	canned, twin := statuses{}, sandbox.Identity()
	for _, actor := range speakers {
		identity, err := sandbox.Switch(ctx, string(actor))
		if err != nil {
			return nil, err
		}
		canned[actor], twin.Spec, twin.OwnerReferences = identity.Status, identity.Spec, identity.OwnerReferences
	}
	floorClient, floor, err := startFloor(ctx, sandbox.World, canned)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, floor.Stop()) }()
	if err := floorClient.Create(ctx, twin); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	product, productErr := switcher(ctx, sandbox.World.Client, sandbox)
	baseline, baselineErr := switcher(ctx, floorClient, sandbox)
	if err := errors.Join(productErr, baselineErr); err != nil {
		return nil, err
	}
	times, err := compare(ctx, "the switch", planOf(1000), product, baseline)
	if err != nil {
		return nil, err
	}
	return []row{
		times.median("switch", "status-only controller").want(atMostTimes(1.25)),
		times.p99("switch, p99", "status-only controller").want(atMostTimes(2)),
	}, nil
}

// switcher returns a step that gives the sandbox to the other speaker.
func switcher(ctx context.Context, kube client.WithWatch, sandbox *rig.Sandbox) (rounds.Step, error) {
	// With an older etcd, a watch from the very latest version of a quiet resource times out.
	fromCache := &client.ListOptions{Namespace: sandbox.Pod.Namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	watcher, err := kube.Watch(ctx, &v1alpha1.SandboxIdentityList{}, fromCache)
	turns := 0
	return rounds.Timed(func(ctx context.Context) error {
		turns++
		actor, turn := speakers[turns%len(speakers)], fmt.Sprint("b", turns)
		patch := fmt.Appendf(nil, `{"spec":{"actor":%q,"turn":%q}}`, actor, turn)
		if err := kube.Patch(ctx, sandbox.Identity(), client.RawPatch(types.MergePatchType, patch)); err != nil {
			return err
		}
		status, err := confirmation(watcher, turn)
		if err == nil && (status.Actor != actor || !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionGitHubBound)) {
			err = fmt.Errorf("the turn %s was not confirmed as %s: %+v", turn, actor, status)
		}
		return err
	}), err
}

func confirmation(watcher watch.Interface, turn string) (v1alpha1.SandboxIdentityStatus, error) {
	for timeout := time.After(rig.Patience); ; {
		select {
		case <-timeout:
			return v1alpha1.SandboxIdentityStatus{}, fmt.Errorf("the turn %s was never confirmed", turn)
		case event := <-watcher.ResultChan():
			identity, ok := event.Object.(*v1alpha1.SandboxIdentity)
			if !ok {
				return v1alpha1.SandboxIdentityStatus{}, fmt.Errorf("the watch ended: %v", event.Object)
			}
			if identity.Status.Turn == turn && meta.IsStatusConditionTrue(identity.Status.Conditions, v1alpha1.ConditionReady) {
				return identity.Status, nil
			}
		}
	}
}
