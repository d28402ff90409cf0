package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/test/harness"
)

const policyName = "bench"

func (b *bench) policies() dynamic.ResourceInterface {
	return b.env.Dynamic.Resource(schema.GroupVersionResource{Group: v1.GroupName, Version: "v1", Resource: "clustersweeppolicies"})
}

// withPolicy keeps a policy on the loaded ConfigMaps for the length of use. The
// rest of its spec is YAML in flow style.
func (b *bench) withPolicy(ctx context.Context, spec string, use func() error) error {
	manifest := fmt.Sprintf(`{apiVersion: winnow.dev/v1, kind: ClusterSweepPolicy, metadata: {name: %s},
  spec: {target: {kinds: [ConfigMap], namespaces: ["%s*"]}, %s}}`, policyName, namespacePrefix, spec)
	// The webhook may not yet have found the API server again after a load.
	if err := harness.Until(ctx, func() error { return b.admin.Apply(ctx, "", manifest) }); err != nil {
		return err
	}
	err := use()
	return errors.Join(err, b.policies().Delete(context.WithoutCancel(ctx), policyName, metav1.DeleteOptions{}))
}

// awaitStatus watches the policy, since polling would add to the load. A policy that is not ready is an error.
func (b *bench) awaitStatus(ctx context.Context, done func(*v1.SweepPolicyStatus) bool) (*v1.SweepPolicyStatus, error) {
	w, err := b.policies().Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + policyName})
	if err != nil {
		return nil, err
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		var policy v1.ClusterSweepPolicy
		o, ok := event.Object.(*unstructured.Unstructured)
		if !ok {
			return nil, fmt.Errorf("watching the policy: %v", event.Object)
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &policy); err != nil {
			return nil, err
		}
		switch ready := meta.FindStatusCondition(policy.Status.Conditions, v1.ConditionReady); {
		case ready == nil:
		case ready.Status != metav1.ConditionTrue:
			return nil, fmt.Errorf("the policy is not ready: %s", ready.Message)
		case done(&policy.Status):
			return &policy.Status, nil
		}
	}
	return nil, errors.Join(errors.New("the watch of the policy ended"), ctx.Err())
}

// pass is one run of a policy, from the run annotation to its echo in status.
type pass struct {
	took, cpu time.Duration
	deleted   int
	// requests counts those of every client.
	requests float64
	peak     mebibytes
}

// passPlan says which pass to measure.
type passPlan struct {
	profile string
	data    dataset
	// condition is CEL that holds for the first few groups: due of them.
	condition string
	due       int
	args      []string
	// during, if set, wraps the timed part.
	during func(func() error) error
}

func (b *bench) measurePass(ctx context.Context, plan passPlan) (p pass, err error) {
	if err := b.load(ctx, plan.data, plan.due); err != nil {
		return p, err
	}
	if plan.during == nil {
		plan.during = func(do func() error) error { return do() }
	}
	p.deleted = plan.data.configMaps / groups * plan.due
	spec := fmt.Sprintf(`schedule: "@every 3650d", when: {expressions: [%q]}`, plan.condition)
	err = b.withPolicy(ctx, spec, func() (err error) {
		p.peak, err = b.withController(ctx, plan.profile, plan.args, func(s *harness.Server) error {
			if _, err := b.awaitStatus(ctx, func(*v1.SweepPolicyStatus) bool { return true }); err != nil {
				return err
			}
			if err := awaitQuiet(ctx, s); err != nil {
				return err
			}
			requestsBefore, err1 := b.serverMetric(ctx, "apiserver_request_total")
			cpuBefore, err2 := cpuTime(s.PID())
			err := plan.during(func() (err error) {
				p.took, err = timed(func() error { return b.runPass(ctx, plan.data.configMaps, p.deleted) })
				return err
			})
			cpuAfter, err3 := cpuTime(s.PID())
			requestsAfter, err4 := b.serverMetric(ctx, "apiserver_request_total")
			p.cpu, p.requests = cpuAfter-cpuBefore, requestsAfter-requestsBefore
			return errors.Join(err, err1, err2, err3, err4)
		})
		return err
	})
	if err != nil {
		return p, err
	}
	return p, b.checkLeft(ctx, plan.due)
}

func (b *bench) runPass(ctx context.Context, scanned, deleted int) error {
	const token = "now"
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1.AnnotationRun, token)
	if _, err := b.policies().Patch(ctx, policyName, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	status, err := b.awaitStatus(ctx, func(s *v1.SweepPolicyStatus) bool { return s.LastHandledRun == token })
	if err == nil && (status.LastRun.Scanned != int64(scanned) || status.LastRun.Deleted != int64(deleted)) {
		err = fmt.Errorf("the pass reports %+v; want %d scanned and %d deleted", *status.LastRun, scanned, deleted)
	}
	return err
}

// checkLeft asks etcd whether as many objects went as the first few groups hold.
func (b *bench) checkLeft(ctx context.Context, taken int) error {
	response, err := b.etcd.Get(ctx, "/registry/configmaps/"+namespacePrefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if want := int64(b.loaded.configMaps / groups * (groups - taken)); err == nil && response.Count != want {
		err = fmt.Errorf("%d objects are left; want %d", response.Count, want)
	}
	return err
}
