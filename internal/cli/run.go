package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/cli/view"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
)

func (s *session) runCommand() *cobra.Command {
	timeout := span(10 * time.Minute)
	cmd := &cobra.Command{
		Use:   "run POLICY",
		Short: "Have the controller make a pass now, and wait for the result",
		Long: `Have the controller make a pass of an installed policy now, and wait for the
result. This also has a halted policy judged afresh.`,
		Example: "  kubectl winnow run finished-ci-jobs",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: s.completePolicies,
		RunE: func(cmd *cobra.Command, args []string) error {
			return s.run(cmd.Context(), args[0], time.Duration(timeout))
		},
	}
	cmd.Flags().Var(&timeout, "timeout", "How long to wait; 0 is no limit")
	return cmd
}

// policyStatus returns a policy's status, and its Ready condition if that is about its current spec.
func policyStatus(o *kube.Object) (status v1.SweepPolicyStatus, ready *metav1.Condition) {
	content, _ := o.Content()
	if fields, ok := content["status"].(map[string]any); ok {
		// The CRD's schema has checked the types.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status)
	}
	if status.ObservedGeneration == o.Generation {
		ready = meta.FindStatusCondition(status.Conditions, v1.ConditionReady)
	}
	return status, ready
}

func (s *session) run(ctx context.Context, arg string, timeout time.Duration) error {
	if _, err := s.prepare(ctx); err != nil {
		return err
	}
	o, err := s.findPolicy(ctx, arg, nativeKinds())
	if err != nil {
		return err
	}
	// A request left on a suspended policy would start a pass whenever it is resumed.
	p, err := s.installed(o)
	if err != nil {
		return err
	} else if p.Rule.Suspend {
		return fmt.Errorf("%s is suspended; set spec.suspend to false first", p.Rule.Source)
	}
	token := rule.FormatTime(s.now) + "-" + strings.ToLower(rand.Text()[:6])
	if _, _, err := s.edit(ctx, o.Ref(), func(_ context.Context, _ *kube.Object, meta *metav1.ObjectMeta) (string, error) {
		metav1.SetMetaDataAnnotation(meta, v1.AnnotationRun, token)
		return "", nil
	}); err != nil {
		return err
	}

	waiting := ctx
	if timeout > 0 {
		var cancel func()
		waiting, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	if o, err = s.awaitPass(waiting, o); errors.Is(waiting.Err(), context.DeadlineExceeded) && err != nil {
		return fmt.Errorf("the pass has not ended after %s. The request stands; if no controller takes it up, see kubectl winnow doctor", rule.FormatDuration(timeout))
	} else if err != nil {
		return err
	}
	return s.printRun(p.Rule.Source, o)
}

// awaitPass returns the policy once its latest request is handled. One that
// someone else has made since ours is for a later pass, which serves as well.
func (s *session) awaitPass(ctx context.Context, policy *kube.Object) (*kube.Object, error) {
	for polls := 0; ; polls++ {
		o, err := s.get(ctx, policy.Ref(), kube.Verbatim)
		if err != nil {
			return nil, err
		}
		status, ready := policyStatus(o)
		token := o.Annotations[v1.AnnotationRun]
		switch {
		case o.UID != policy.UID || token == "":
			return nil, errors.New("the policy was replaced before its pass ended")
		case status.LastHandledRun == token && ready != nil:
			return o, nil
		case ready != nil && ready.Reason == v1.ReasonSuspended:
			return nil, errors.New("the policy was suspended before its pass ended")
		case !kube.Sleep(ctx, kube.Backoff(polls, 50*time.Millisecond, time.Second)):
			return nil, ctx.Err()
		}
	}
}

func (s *session) printRun(source rule.Source, o *kube.Object) error {
	status, ready := policyStatus(o)
	run := status.LastRun
	switch {
	case s.format.Structured():
		if err := view.Object(s.out, s.format, struct {
			view.Header
			Rule  string            `json:"rule"`
			Ready *metav1.Condition `json:"ready"`
			Run   *v1.Run           `json:"run"`
		}{view.NewHeader("Run"), source.String(), ready, run}); err != nil {
			return err
		}
	case run != nil:
		if len(run.Samples) > 0 {
			s.out.Table("", []string{"SAMPLE", "OUTCOME", "WHY"}, view.Map(run.Samples, func(sample v1.Sample) []view.Cell {
				return view.Cells(sample.Object, sample.Outcome, sample.Reason)
			}))
			s.out.Blank()
		}
		s.out.Line(view.Bold, "%s: %d scanned, %d due, %d removed, %d pending, %d spared, %d unknown, %d blocked, %d failed, in %s.",
			source, run.Scanned, run.Due, run.Deleted, run.Pending, run.Spared, run.Unknown, run.Blocked, run.Failed, run.Duration.Duration)
	}
	if ready.Status != metav1.ConditionTrue {
		return fmt.Errorf("%s: %s", ready.Reason, ready.Message)
	}
	if ready.Reason == v1.ReasonDryRun {
		s.warn("This was a dry run, and removed nothing.")
	}
	return nil
}
