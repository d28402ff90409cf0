package sweep_test

import (
	"testing"

	"github.com/winnow-dev/winnow/test/harness"
)

func TestMarkExpires(t *testing.T) {
	c := start(t)
	c.Apply(configMap("soon", "labels: {winnow.dev/ttl: 2s}") + configMap("later", "annotations: {winnow.dev/ttl: 1d}"))
	c.AwaitGone("ConfigMap", "soon")
	c.Present("ConfigMap", "later")
}

func TestContinuousPolicy(t *testing.T) {
	c := start(t)
	c.Apply(configMap("a", "labels: {x: one}") + configMap("b", "labels: {x: two}") + configMap("k", "labels: {x: one, winnow.dev/keep: 'true'}"))
	c.Apply(policy(`target: {kinds: [configmaps]}, when: {olderThan: 1s, expressions: ["object.metadata.labels.x == 'one'"]}`))
	c.AwaitGone("ConfigMap", "a")
	c.AwaitStatus(sweepPolicy, "p", func(s harness.Status) bool { return s.TotalDeleted == 1 && s.LastRun.Spared == 1 })
	c.Present("ConfigMap", "b", "k")
}

func TestUnusedGoesAfterNotice(t *testing.T) {
	c := start(t)
	c.Apply(configMap("used", "") + configMap("idle", "") + `---
{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i, envFrom: [{configMapRef: {name: used}}]}]}}
`)
	c.Apply(policy(`target: {kinds: [ConfigMap]}, when: {unused: {}, for: 2s}`))
	c.AwaitEvent("idle", "PendingRemoval")
	c.AwaitGone("ConfigMap", "idle")
	if s := c.RunPass(sweepPolicy, "p"); s.TotalDeleted != 1 || s.Ready.Reason != "Active" {
		t.Errorf("status = %+v", s)
	}
	c.Present("ConfigMap", "used")
}

func TestScheduledPolicyWaitsForItsRun(t *testing.T) {
	c := start(t)
	c.Apply(configMap("a", "") + policy(`target: {kinds: [ConfigMap]}, when: {olderThan: "0"}, `+never))
	c.AwaitReason(sweepPolicy, "p", "Active")
	c.Present("ConfigMap", "a")
	if s := c.RunPass(sweepPolicy, "p"); s.LastRun.Deleted != 1 {
		t.Errorf("lastRun = %+v", s.LastRun)
	}
}
