package sweep_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestMarksExpireObjectsAndSayWhy(t *testing.T) {
	c := start(t)
	c.Apply(configMap("later", "labels: {winnow.dev/ttl: 1d}") +
		configMap("kept", "labels: {winnow.dev/ttl: '0'}, annotations: {winnow.dev/keep: audit}") +
		configMap("forever", "labels: {winnow.dev/ttl: '0'}, annotations: {winnow.dev/ttl: forever}") +
		configMap("protected", "labels: {winnow.dev/ttl: '0', winnow.dev/protect: in-use}") +
		configMap("disagree", "labels: {winnow.dev/ttl: '0', winnow.dev/expires-at: '2099-01-01'}") +
		configMap("renewed", "annotations: {winnow.dev/ttl: 1s, winnow.dev/renewed-at: '2099-01-01T00:00:00Z'}") +
		configMap("label", "labels: {winnow.dev/ttl: 2s}") +
		configMap("annotation", "annotations: {winnow.dev/ttl: 2 seconds}") +
		configMap("date", "labels: {winnow.dev/expires-at: 2020-01-31T180000Z}"))
	c.AwaitGone("ConfigMap", "label", "annotation", "date")
	c.Present("ConfigMap", "later", "kept", "forever", "protected", "disagree", "renewed")
	awaitLog(c, "msg=Deleted", "ConfigMap $NS/label", "uid=", "rule=ExpiryMark", "ttl 2s from")
	awaitLog(c, "msg=Deleted", "ConfigMap $NS/date", "expire at 2020-01-31T18:00:00Z")

	c.Patch("ConfigMap", "kept", `{"metadata":{"annotations":null}}`)
	c.Patch("ConfigMap", "later", `{"metadata":{"labels":{"winnow.dev/ttl":"0"}}}`)
	c.AwaitGone("ConfigMap", "kept", "later")
}

func TestNothingGoesBeforeItsDeadline(t *testing.T) {
	c := start(t)
	deadline := time.Now().Add(3 * time.Second).Truncate(time.Second)
	c.Apply(configMap("a", "annotations: {winnow.dev/expires-at: '"+deadline.UTC().Format(time.RFC3339)+"'}"))
	c.AwaitGone("ConfigMap", "a")
	if early := time.Until(deadline); early > 0 {
		t.Errorf("it went %v early", early)
	}
}

func TestATimerSparesAnObjectThatWasUnmarkedOrReplaced(t *testing.T) {
	c := start(t)
	const mark = "labels: {winnow.dev/ttl: 10s}"
	c.Apply(configMap("unmarked", mark) + configMap("replaced", mark))
	c.Patch("ConfigMap", "unmarked", `{"metadata":{"labels":null}}`)
	c.Delete("ConfigMap", "replaced")
	c.Apply(configMap("replaced", "") + configMap("witness", mark))
	c.AwaitGone("ConfigMap", "witness")
	barrier(c)
	c.Present("ConfigMap", "unmarked", "replaced")
}

func TestABadMarkDeletesNothingAndWarns(t *testing.T) {
	c := start(t)
	// Admission refuses a bad mark, except in an update that adds keep.
	c.Apply(configMap("a", ""))
	c.Patch("ConfigMap", "a", `{"metadata":{"labels":{"winnow.dev/ttl":"1M","winnow.dev/expires-at":"2020-01-01","winnow.dev/keep":"true"}}}`)
	if events := c.AwaitEvent("a", "InvalidMark"); events[0].Type != corev1.EventTypeWarning {
		t.Errorf("event = %+v", events[0])
	}
	awaitLog(c, "ConfigMap $NS/a", "minutes or months")
	c.Present("ConfigMap", "a")
}

func TestProtectedNamespacesAreLeftAlone(t *testing.T) {
	c := start(t)
	for _, namespace := range []string{"kube-system", "kube-public", "winnow-system"} {
		c.Apply(configMap("$NS", "namespace: "+namespace+", labels: {winnow.dev/ttl: '0', test: $NS}"))
	}
	c.Apply(configMap("ordinary", "labels: {test: $NS}") + clusterWide(`target: {kinds: [ConfigMap], selector: {matchLabels: {test: $NS}}}, when: {olderThan: "0"}, `+never))
	if run := c.RunPass(clusterPolicy, "$NS").LastRun; run.Deleted != 1 || run.Spared != 3 {
		t.Errorf("lastRun = %+v", run)
	}
	barrier(c)
	c.Present("ConfigMap", "kube-system/$NS", "kube-public/$NS", "winnow-system/$NS")
}

func job(name, metadata string) string {
	return fmt.Sprintf("---\n{apiVersion: batch/v1, kind: Job, metadata: {name: %s, %s}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}\n", name, metadata)
}

func ownedBy(owner *unstructured.Unstructured) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: '%s', controller: true}]", owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

// A Job orphans its Pods unless the delete says otherwise.
func TestDependentsGoWithTheirOwnerUnlessTheMarkSaysOrphan(t *testing.T) {
	c := start(t)
	c.Apply(job("plain", "") + job("orphaning", "annotations: {winnow.dev/propagation-policy: Orphan}"))
	for _, name := range []string{"plain", "orphaning"} {
		c.Apply(pod(name, ownedBy(c.Get("Job", name)), "", ""))
		c.Patch("Job", name, `{"metadata":{"labels":{"winnow.dev/ttl":"0"}}}`)
	}
	c.AwaitGone("Pod", "plain")
	c.AwaitGone("Job", "orphaning")
	awaitLog(c, "msg=Deleted", "Job $NS/orphaning", "waitingForFinalizers=[orphan]")
	c.Present("Pod", "orphaning")
}

func TestAMarkCopiedToAReplicaSetIsIgnored(t *testing.T) {
	c := start(t)
	const spec = "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}"
	c.Apply("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, " + spec + "}")
	c.Apply("---\n{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-1, annotations: {winnow.dev/ttl: '0'}, " + ownedBy(c.Get("Deployment", "web")) + "}, " + spec + "}\n" +
		"---\n{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: bare, annotations: {winnow.dev/ttl: 1s}}, " + spec + "}\n")
	c.AwaitGone("ReplicaSet", "bare")
	c.Present("ReplicaSet", "web-1")
}

func TestMarksFollowNewKindsAndRights(t *testing.T) {
	c := start(t)
	kind := c.Expand("Widget.$NS.example.com")
	const expired = "labels: {winnow.dev/ttl: '0'}"
	c.Apply(widgets + widget("backlog", expired, ""))
	barrier(c)
	c.Present(kind, "backlog")

	c.Apply(grant("$NS.example.com", "list, delete"))
	awaitLog(c, "Widget.$NS.example.com", "the right to watch")
	c.Apply(grant("$NS.example.com", "list, watch, delete"))
	c.AwaitGone(kind, "backlog")

	c.Delete("CustomResourceDefinition", "widgets.$NS.example.com")
	c.Eventually(func() error {
		if c.Get("CustomResourceDefinition", "widgets.$NS.example.com") != nil {
			return fmt.Errorf("the CRD is still there")
		}
		return nil
	})
	barrier(c)
	c.Apply(widgets)
	c.Eventually(func() error { return c.TryApply(widget("again", expired, "")) })
	c.AwaitGone(kind, "again")
}

func TestAnObjectThatKeepsComingBackIsSlowedDown(t *testing.T) {
	c := start(t)
	c.Eventually(func() error {
		_, err := env.Client.CoreV1().ConfigMaps(c.Namespace).Create(c.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "synced", Labels: map[string]string{"winnow.dev/ttl": "0"}},
		}, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		events, err := env.Client.CoreV1().Events(c.Namespace).List(c.Context(), metav1.ListOptions{})
		if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Reason == "Recreated" }) {
			err = fmt.Errorf("no Recreated event")
		}
		return err
	})
	c.Apply(configMap("synced", "labels: {winnow.dev/ttl: '0'}"))
	c.AwaitGone("ConfigMap", "synced")
}
