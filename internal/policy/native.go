package policy

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/reap"
	"github.com/winnow-dev/winnow/internal/rule"
	"github.com/winnow-dev/winnow/internal/sweep"
)

const maxMessage = 2000

// Native is the Format of SweepPolicy and ClusterSweepPolicy.
type Native struct{}

// Kinds implements Format.
func (Native) Kinds() []schema.GroupKind {
	return []schema.GroupKind{{Group: v1.GroupName, Kind: rule.SweepPolicyKind}, {Group: v1.GroupName, Kind: rule.ClusterSweepPolicyKind}}
}

// Rule implements Format.
func (Native) Rule(policy *kube.Object) (*rule.Rule, field.ErrorList) {
	content, err := policy.Content()
	if err != nil {
		return nil, field.ErrorList{field.InternalError(nil, err)}
	}
	return rule.FromPolicy(content)
}

// StatusOf returns the status of one of Winnow's own policies.
func StatusOf[S v1.SweepPolicyStatus | v1.SyncPolicyStatus](policy *kube.Object) (status S) {
	content, _ := policy.Content()
	if fields, ok := content["status"].(map[string]any); ok {
		// The CRD's schema has checked the types.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status)
	}
	return status
}

// Resume implements Format.
func (Native) Resume(policy *kube.Object, r *rule.Rule) sweep.State {
	status := StatusOf[v1.SweepPolicyStatus](policy)
	state := sweep.State{HandledRun: status.LastHandledRun, TotalDeleted: status.TotalDeleted, LastRun: status.LastRun}
	if w := status.RateWindow; w != nil {
		state.Window = reap.Window{Start: w.Start.Time, Reserved: int(w.Reserved)}
	}
	switch {
	case status.ObservedGeneration == policy.Generation:
		if status.NextRunTime != nil {
			state.NextRun = status.NextRunTime.Time
		}
		if ready := meta.FindStatusCondition(status.Conditions, v1.ConditionReady); ready != nil && ready.Reason == v1.ReasonHalted &&
			!strings.HasPrefix(ready.Message, sweep.WouldHalt) {
			state.Halted = ready.Message
		}
	case policy.Generation == 1 && r != nil && r.Schedule != nil:
		// The policy was made while no controller ran, and may have missed a run since.
		state.NextRun = r.Schedule.Next(policy.CreationTimestamp.Time)
	}
	return state
}

// Status implements Format.
func (Native) Status(policy *kube.Object, report sweep.Report) any {
	status := v1.SweepPolicyStatus{
		ObservedGeneration: policy.Generation, Conditions: StatusOf[v1.SweepPolicyStatus](policy).Conditions,
		LastHandledRun: report.HandledRun, TotalDeleted: report.TotalDeleted, LastRun: report.LastRun,
	}
	if !report.NextRun.IsZero() {
		status.NextRunTime = &metav1.Time{Time: report.NextRun}
	}
	if w := report.Window; !w.Start.IsZero() {
		status.RateWindow = &v1.RateWindow{Start: metav1.NewMicroTime(w.Start), Reserved: int32(w.Reserved)}
	}
	meta.SetStatusCondition(&status.Conditions, ReadyCondition(report, policy.Generation))
	return &status
}

// ReadyCondition sums up a report.
func ReadyCondition(report sweep.Report, generation int64) metav1.Condition {
	ready := metav1.Condition{
		Type: v1.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: generation,
		Reason: v1.ReasonActive, Message: "The policy is in force",
	}
	if report.DryRun {
		ready.Reason, ready.Message = v1.ReasonDryRun, "Dry run: status.lastRun shows what would go"
	}
	ready.Message = strings.Join(append([]string{ready.Message}, report.Notes...), "; ")
	if p := report.Problem; p != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, p.Reason, p.Message
	}
	ready.Message = kube.Clip(ready.Message, maxMessage)
	return ready
}
