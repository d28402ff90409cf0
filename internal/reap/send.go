package reap

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
)

const (
	// answerGrace is how long a request that is under way may outlast its
	// context, so that a removal is not left out of the log.
	answerGrace = time.Second
	// maxPrunedAtOnce keeps a patch under the API server's 10,000 operations.
	maxPrunedAtOnce = 4000
)

// send makes the one request that removes something. The object's UID is always
// a precondition; pinned adds its resourceVersion.
func (g *Gate) send(ctx context.Context, r *rule.Rule, c Candidate, pinned bool) Result {
	request, outcome, err := g.request(r, c, pinned)
	if err != nil {
		return failure(c, err)
	}
	lenient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(answerGrace, cancel) })()

	// client-go would repeat a throttled request long after the last check.
	answer, err := kube.Do(lenient, request.MaxRetries(0))
	switch {
	case err == nil:
		result := Result{Outcome: outcome, Candidate: c}
		if left, _ := kube.DecodeMetadata(answer); outcome == Deleted && left != nil {
			result.finalizers = left.Finalizers
		}
		return result
	case kube.IsGone(err, c.Name):
		return Result{Outcome: Gone, Candidate: c}
	}
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return Result{Outcome: Blocked, Candidate: c, Err: errors.New("waiting for a disruption budget: " + cause.Message)}
	}
	result := failure(c, err)
	var status apierrors.APIStatus
	result.uncertain = !errors.As(err, &status) || status.Status().Code >= http.StatusInternalServerError
	if result.uncertain && outcome != Pruned {
		// The answer may be all that was lost. Nothing tells who removed an object that is gone.
		switch o, getErr := g.options.Client.Get(lenient, kube.Query{Resource: c.Resource, Namespace: c.Namespace}, c.Name); {
		case getErr != nil:
			result.Err = fmt.Errorf("it may have been removed all the same: %w", err)
		case o == nil || o.UID != c.UID || o.DeletionTimestamp != nil:
			return Result{Outcome: Gone, Candidate: c, uncertain: true}
		}
	}
	if outcome == Pruned && c.Resource.Is(kube.SecretKind) && apierrors.IsInvalid(err) && !failedTest(err) {
		result.Err = errors.New("the API server refused the pruned Secret; details are withheld because they could quote it")
	}
	return result
}

func (g *Gate) request(r *rule.Rule, c Candidate, pinned bool) (*rest.Request, Outcome, error) {
	options := &metav1.DeleteOptions{
		TypeMeta:           metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions:      &metav1.Preconditions{UID: &c.UID},
		PropagationPolicy:  new(cmp.Or(c.Verdict.Propagation, r.Propagation, metav1.DeletePropagationBackground)),
		GracePeriodSeconds: r.GracePeriod,
	}
	if pinned {
		options.Preconditions.ResourceVersion = &c.ResourceVersion
	}
	if c.UID == "" || c.ResourceVersion == "" {
		return nil, "", errors.New("the object has no UID or resourceVersion, so a replacement could be removed in its place")
	}
	build := func(verb, contentType string, body any, outcome Outcome, subresource ...string) (*rest.Request, Outcome, error) {
		data, err := json.Marshal(body)
		return g.options.Client.Request(verb, c.Resource, c.Namespace).Name(c.Name).SubResource(subresource...).
			SetHeader("Content-Type", contentType).Body(data), outcome, err
	}
	switch r.Action {
	case "", v1.ActionDelete:
		return build(http.MethodDelete, "application/json", options, Deleted)
	case v1.ActionEvict:
		return build(http.MethodPost, "application/json", &policyv1.Eviction{
			TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
			ObjectMeta:    metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name},
			DeleteOptions: options,
		}, Evicted, "eviction")
	case v1.ActionPrune:
		request, outcome, err := build(http.MethodPatch, string(types.JSONPatchType), prunePatch(r, c, pinned), Pruned, r.PruneSubresource(c.Resource))
		return request.Param("fieldManager", kube.FieldManager), outcome, err
	}
	return nil, "", fmt.Errorf("unknown action %q", r.Action)
}

type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value *any   `json:"value,omitempty"`
}

// prunePatch tests each entry before it removes it. Lists go from the end, so
// that a removal does not move the entries still to come.
func prunePatch(r *rule.Rule, c Candidate, pinned bool) []patchOperation {
	patch := []patchOperation{{"test", "/metadata/uid", new(any(c.UID))}}
	if pinned {
		patch = append(patch, patchOperation{"replace", "/metadata/resourceVersion", new(any(c.ResourceVersion))})
	}
	now, count := time.Now(), 0
	for _, entry := range slices.Backward(c.Verdict.Entries) {
		if !entry.At.After(now) && count < maxPrunedAtOnce {
			path := append(slices.Clone(r.PrunePath), entry.Key).String()
			patch = append(patch, patchOperation{"test", path, &entry.Value}, patchOperation{Op: "remove", Path: path})
			count++
		}
	}
	return patch
}

// retry says whether a failed request met a conflict, or for how long the
// server asked us to hold off.
func retry(result Result) (conflict bool, pause time.Duration) {
	if result.Outcome != Failed {
		return false, 0
	}
	if apierrors.IsTooManyRequests(result.Err) {
		seconds, _ := apierrors.SuggestsClientDelay(result.Err)
		return false, time.Duration(max(seconds, 1)) * time.Second
	}
	return apierrors.IsConflict(result.Err) || failedTest(result.Err), 0
}

// failedTest recognises a JSON patch that did not apply. Unlike a result that
// fails validation, it names no field.
func failedTest(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details == nil || details.Name == "" && len(details.Causes) == 0
}
