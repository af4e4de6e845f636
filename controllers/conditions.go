package controllers

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

func met(reason, message string) metav1.Condition {
	return metav1.Condition{Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

func unmet(reason, message string) metav1.Condition {
	return metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

func failed(failure *binding.Failure) metav1.Condition {
	return unmet(string(failure.Reason), failure.Message)
}

// setCondition always sets observedGeneration, without which kubectl wait would accept a stale condition.
func setCondition(conditions *[]metav1.Condition, of metav1.Object, kind string, condition metav1.Condition) {
	condition.Type, condition.ObservedGeneration = kind, of.GetGeneration()
	condition.Message = fmt.Sprintf("%.8000s", condition.Message)
	meta.SetStatusCondition(conditions, condition)
}

// setChecked sets Ready from the outcome of a check with a provider, and returns how long that outcome is good for.
func setChecked(conditions *[]metav1.Condition, of metav1.Object, err error, success metav1.Condition) time.Duration {
	if err == nil {
		setCondition(conditions, of, v1alpha1.ConditionReady, success)
		return recheckWorking
	}
	failure := binding.FailureOf(err)
	setCondition(conditions, of, v1alpha1.ConditionReady, failed(failure))
	return goodFor(failure)
}

// goodFor is how long to wait before a failed check is repeated.
func goodFor(failure *binding.Failure) time.Duration {
	if failure.Reason == binding.ProviderUnavailable {
		return max(recheckPassing, min(failure.RetryAfter, time.Hour))
	}
	return recheckBroken
}

// writeStatus writes the status of updated, if that differs from the original.
func writeStatus(ctx context.Context, writer client.Client, original, updated client.Object, recheck time.Duration) (ctrl.Result, error) {
	if !equality.Semantic.DeepEqual(original, updated) {
		if err := writer.Status().Update(ctx, updated); outdated(err) {
			// These reconcilers do not watch their own status, so the event for the newer version may pass them by.
			return ctrl.Result{RequeueAfter: 100 * time.Millisecond}, nil
		} else if err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{RequeueAfter: recheck}, nil
}
