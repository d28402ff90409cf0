package chaos_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/trash"
	"github.com/winnow-dev/winnow/test/harness"
)

const (
	widgetRole = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS},
 rules: [{apiGroups: [$NS.chaos.example], resources: [widgets], verbs: [get, list, watch, delete]}]}`
	widgetBinding = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS},
 subjects: [{kind: ServiceAccount, namespace: winnow-system, name: winnow-controller}]}`
)

// world is a namespace under churn, with its policies and its history.
type world struct {
	*harness.Case
	group     string
	history   *history
	churn     *churn
	stopChurn func()
}

// newWorld returns once every policy is in force, so a controller must be running.
func newWorld(t *testing.T, env *harness.Env) *world {
	t.Helper()
	w := &world{Case: env.Case(t)}
	w.group = w.Namespace + ".chaos.example"
	var err error
	w.history, err = startHistory(t.Context(), env, w.Namespace, w.group)
	w.Must(err)
	t.Cleanup(w.history.stop)
	t.Cleanup(func() {
		_, _ = env.Kubectl(context.WithoutCancel(t.Context()), "", "delete", "sweeppolicies", "--all", "--wait=false", "--namespace", w.Namespace)
	})
	w.installWidgets()
	w.Apply(widgetRole)
	w.Apply(widgetBinding)
	w.Apply(policies)
	w.awaitReason(v1.ReasonActive, policyTiers...)

	w.churn = newChurn(env.Dynamic, w.Namespace, w.group)
	stop := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() { w.churn.run(stop) })
	w.stopChurn = sync.OnceFunc(func() { close(stop); running.Wait() })
	t.Cleanup(w.stopChurn)
	t.Logf("namespace %s, seed %d", w.Namespace, *seed)
	return w
}

func (w *world) installWidgets() {
	w.Apply(harness.CRD(w.group, "v1", "Widget", "widgets", "Namespaced"))
}

// churnFor lets the churn take some more steps.
func (w *world) churnFor(steps int64) {
	w.Helper()
	until := w.churn.steps.Load() + steps
	w.Eventually(func() error {
		if left := until - w.churn.steps.Load(); left > 0 {
			return fmt.Errorf("the churn has %d steps to go", left)
		}
		return nil
	})
}

// moment is a place in the history.
type moment struct{ removals, claims int }

func (w *world) now() moment {
	w.Helper()
	_, err := w.history.catchUp(w.Context())
	w.Must(err)
	w.history.mu.Lock()
	defer w.history.mu.Unlock()
	return moment{len(w.history.removals), len(w.history.claims)}
}

// swept returns the removals since a moment that were surely the controller's.
func (w *world) swept(since moment) []removal {
	w.history.mu.Lock()
	defer w.history.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.history.removals[since.removals:]), func(r removal) bool {
		maybe, _ := w.churn.deleted(r.UID)
		return maybe || r.purged
	})
}

// awaitRemovals waits until the rule of each tier has removed something more.
func (w *world) awaitRemovals(tiers ...tier) {
	w.Helper()
	start := w.now()
	w.Eventually(func() error {
		swept := w.swept(start)
		for _, t := range tiers {
			if !slices.ContainsFunc(swept, func(r removal) bool { return r.tier() == t }) {
				return fmt.Errorf("the rule for tier %s removes nothing", t)
			}
		}
		return nil
	})
}

func (w *world) awaitReason(reason string, policies ...tier) {
	w.Helper()
	for _, policy := range policies {
		w.AwaitReason(string(policyKind), string(policy), reason)
	}
}

// awaitTrouble waits until the policies are not ready, and name the cause.
func (w *world) awaitTrouble(cause string, policies ...tier) {
	w.Helper()
	for _, policy := range policies {
		w.AwaitStatus(string(policyKind), string(policy), func(s harness.Status) bool {
			return s.Ready.Status == metav1.ConditionFalse && strings.Contains(s.Ready.Message, cause)
		})
	}
}

// unaffected checks that the policies have been ready ever since a moment, and still remove objects.
func (w *world) unaffected(since moment, policies ...tier) {
	w.Helper()
	w.awaitRemovals(append([]tier{marked}, policies...)...)
	w.stayedReady(since, policies...)
}

func (w *world) stayedReady(since moment, policies ...tier) {
	w.Helper()
	w.history.mu.Lock()
	defer w.history.mu.Unlock()
	for _, c := range w.history.claims[since.claims:] {
		if slices.Contains(policies, c.policy) && !meta.IsStatusConditionTrue(c.status.Conditions, v1.ConditionReady) {
			w.Errorf("policy %s was not ready: %+v", c.policy, c.status.Conditions)
		}
	}
}

// counting says how exact status.totalDeleted must be in the end. It may never be too high.
type counting bool

const (
	exact counting = true
	// lossy is for a controller that was killed, or that lost answers.
	lossy counting = false
)

// verify stops the churn, waits until nothing is due, and checks the whole history.
func (w *world) verify(count counting) {
	w.Helper()
	w.awaitRemovals(ruleTiers...)
	w.stopChurn()
	if err := harness.Until(w.Context(), w.settled); err != nil {
		w.Error(err)
	}
	w.now()
	swept := w.swept(moment{})
	byTier, raced := map[tier]int64{}, 0
	for _, r := range swept {
		byTier[r.tier()]++
		if fault := r.fault(); fault != "" {
			w.Errorf("wrongly deleted at %s, because %s: %s", r.at.Format("15:04:05.000"), fault, r.object)
		} else if !r.heldSince.IsZero() {
			raced++
		}
	}
	w.Logf("%d steps; removed %v; %d came into use in their last moment", w.churn.steps.Load(), byTier, raced)
	w.verifyBackups(swept)
	if !w.Failed() {
		for _, policy := range policyTiers {
			w.verifyLastRun(policy, byTier[policy], count)
		}
	}
	w.verifyClaims()
}

// settled returns an error while something due remains, or a mark that is no longer true.
func (w *world) settled() error {
	w.now()
	h := w.history
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, o := range h.objects {
		if h.meetsRule(o) && !o.kept() {
			return fmt.Errorf("due and not removed: %s", o)
		}
		for key := range o.Annotations {
			if strings.HasPrefix(key, v1.MarkPendingPrefix) {
				return fmt.Errorf("marked as pending and not due: %s", o)
			}
		}
	}
	return nil
}

func (w *world) verifyBackups(swept []removal) {
	w.Helper()
	saved := map[types.UID]bool{}
	w.Must(trash.Read(w.Context(), w.Admin.Client, harness.Namespace, func(e *trash.Entry) error { saved[e.UID] = true; return nil }))
	for _, r := range swept {
		if r.tier() == unused && !saved[r.UID] {
			w.Errorf("deleted with no backup: %s", r.object)
		}
	}
}

// verifyLastRun compares a pass over the settled world with the model.
func (w *world) verifyLastRun(policy tier, removed int64, count counting) {
	w.Helper()
	w.awaitReason(v1.ReasonActive, policy)
	status := w.RunPass(string(policyKind), string(policy))
	var scanned, spared int64
	w.history.mu.Lock()
	for _, o := range w.history.objects {
		if o.tier() != policy {
			continue
		}
		if scanned++; w.history.meetsRule(o) {
			spared++
		}
	}
	w.history.mu.Unlock()
	if run := status.LastRun; run.Scanned != scanned || run.Spared != spared || run.Due+run.Unknown+run.Failed+run.Pending != 0 {
		w.Errorf("policy %s reports %+v; want %d scanned, %d spared and nothing else", policy, *run, scanned, spared)
	}
	if count == exact && status.TotalDeleted < removed {
		w.Errorf("policy %s reports %d removals, and made %d", policy, status.TotalDeleted, removed)
	}
}

// verifyClaims checks that no status ever counted a removal that had not happened.
func (w *world) verifyClaims() {
	w.Helper()
	w.now()
	h := w.history
	h.mu.Lock()
	defer h.mu.Unlock()
	possible, next := map[tier]int64{}, 0
	for _, c := range h.claims {
		for ; next < c.removals; next++ {
			if _, surely := w.churn.deleted(h.removals[next].UID); !surely {
				possible[h.removals[next].tier()]++
			}
		}
		if c.status.TotalDeleted > possible[c.policy] {
			w.Errorf("policy %s claimed %d removals when it had made %d", c.policy, c.status.TotalDeleted, possible[c.policy])
			return
		}
	}
}
