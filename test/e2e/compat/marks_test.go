package compat_test

import (
	"errors"
	"fmt"
	"testing"
)

func TestMarksOfEachTool(t *testing.T) {
	c := start(t)
	const twin = "k8s-ttl-controller.twin.sh/"
	c.Apply(configMap("minutes-or-months", "labels: {cleanup.kyverno.io/ttl: 1M}") + configMap("overflow", "labels: {cleanup.kyverno.io/ttl: 999999d}") +
		configMap("zero", "annotations: {janitor/ttl: 0s}") + configMap("outvoted", "labels: {cleanup.kyverno.io/ttl: 1s}, annotations: {janitor/ttl: 9d}") +
		configMap("redeployed", "annotations: {janitor/ttl: 1s, example.com/deployed: '2099-01-01T00:00:00Z'}") +
		configMap("refreshed", "annotations: {"+twin+"ttl: 1s, "+twin+"refreshed-at: '2099-01-01T00:00:00Z'}") +
		object("v1", "Service", "excluded", "annotations: {janitor/ttl: 1s}", "spec: {type: ExternalName, externalName: localhost}"))
	c.Apply(configMap("label", "labels: {cleanup.kyverno.io/ttl: 3s}") + configMap("ttl", "annotations: {janitor/ttl: 3s}") +
		configMap("expires", "annotations: {janitor/expires: '2020-01-01'}") + configMap("twin", "annotations: {"+twin+"ttl: 3s}") + configMap("own", "labels: {winnow.dev/ttl: 3s}"))
	c.AwaitGone("ConfigMap", "label", "ttl", "expires", "twin", "own")
	c.AwaitEvent("overflow", "InvalidMark")
	c.Present("ConfigMap", "minutes-or-months", "overflow", "zero", "outvoted", "redeployed", "refreshed")
	c.Present("Service", "excluded")
}

func TestJobLeavesItsPodsAsUnderKyverno(t *testing.T) {
	c := start(t)
	c.Apply(object("batch/v1", "Job", "j", "", "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}"))
	c.Apply(pod("p", fmt.Sprintf("ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: %s}]", c.Get("Job", "j").GetUID()), ""))
	c.Patch("Job", "j", `{"metadata":{"labels":{"cleanup.kyverno.io/ttl":"3s"}}}`)
	c.Eventually(func() error {
		if p := c.Get("Pod", "p"); p == nil || len(p.GetOwnerReferences()) > 0 {
			return errors.New("the Pod has not been orphaned")
		}
		return nil
	})
	c.AwaitGone("Job", "j")
}

func TestJanitorRules(t *testing.T) {
	c := start(t)
	claim := func(name string) string {
		return object("v1", "PersistentVolumeClaim", name, "", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}")
	}
	c.Apply(pod("p", "", "volumes: [{name: v, persistentVolumeClaim: {claimName: mounted}}]") + claim("mounted") + claim("idle") +
		object("v1", "ConfigMap", "forever", "annotations: {janitor/ttl: forever}", "data: {purpose: scratch}") +
		object("v1", "ConfigMap", "real", "", "data: {purpose: real}") + object("v1", "ConfigMap", "scratch", "", "data: {purpose: scratch}"))
	c.AwaitGone("ConfigMap", "scratch")
	c.AwaitGone("PersistentVolumeClaim", "idle")
	c.Present("ConfigMap", "forever", "real")
	c.Present("PersistentVolumeClaim", "mounted")
}

func TestJanitorGivesNotice(t *testing.T) {
	c := start(t)
	c.Apply(configMap("far", "annotations: {janitor/ttl: 2h}") + configMap("kept", "annotations: {janitor/ttl: 10m, winnow.dev/keep: 'true'}") +
		configMap("not-janitors", "labels: {winnow.dev/ttl: 10m}") + configMap("nearing", "annotations: {janitor/ttl: 3603s}"))
	c.AwaitEvent("nearing", "DeleteNotification")
	notified := func(name string) bool { return c.Get("ConfigMap", name).GetAnnotations()["janitor/notified"] == "yes" }
	c.Eventually(func() error {
		if !notified("nearing") {
			return errors.New("the object is not annotated")
		}
		return nil
	})
	for _, name := range []string{"far", "kept", "not-janitors"} {
		if notified(name) {
			t.Errorf("%s got notice", name)
		}
	}
}
