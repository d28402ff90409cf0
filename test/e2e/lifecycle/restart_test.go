package lifecycle_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/test/harness"
)

func TestARestartHastensNothingAndForgetsNothing(t *testing.T) {
	c := start(t)
	group := func(name string, n int) (manifests string) {
		for i := range n {
			manifests += configMap(fmt.Sprint(name, i), "")
		}
		return manifests
	}
	target := func(name string) string { return "target: {kinds: [ConfigMap], names: ['" + name + "*']}, " }
	const now = `when: {olderThan: "0"}, `
	c.Apply(group("rated", 3) + named("rated", target("rated")+now+"limits: {rate: {count: 1, per: 1h}}") +
		group("halted", 3) + named("halted", target("halted")+now+"limits: {haltAbove: 2}") +
		group("waiting", 1) + named("waiting", target("waiting")+`when: {olderThan: "0", for: 1h}`) +
		group("abandoned", 1) + named("abandoned", target("abandoned")+`when: {olderThan: "0", for: 1h}`))
	first := controller(c)
	c.AwaitStatus(sweepPolicy, "rated", func(s harness.Status) bool { return s.TotalDeleted == 1 })
	c.AwaitReason(sweepPolicy, "halted", v1.ReasonHalted)
	c.AwaitEvent("waiting0", "PendingRemoval")
	c.AwaitEvent("abandoned0", "PendingRemoval")
	mark := c.Get("ConfigMap", "waiting0").GetAnnotations()
	first.Kill()

	c.Delete("ConfigMap", "halted0")
	c.Delete("SweepPolicy.winnow.dev", "abandoned")
	c.Apply(configMap("expired-meanwhile", "labels: {winnow.dev/ttl: 1s}"))
	controller(c)
	c.AwaitGone("ConfigMap", "expired-meanwhile")
	c.Eventually(func() error {
		if marks := c.Get("ConfigMap", "abandoned0").GetAnnotations(); len(marks) > 0 {
			return fmt.Errorf("the deleted policy's mark is still there: %v", marks)
		}
		return nil
	})
	if s := c.RunPass(sweepPolicy, "rated"); s.TotalDeleted != 1 || s.LastRun.Due != 2 {
		t.Errorf("the rate window was refilled: %+v", s)
	}
	if c.RunPass(sweepPolicy, "waiting"); !maps.Equal(mark, c.Get("ConfigMap", "waiting0").GetAnnotations()) {
		t.Errorf("the wait changed from %v to %v", mark, c.Get("ConfigMap", "waiting0").GetAnnotations())
	}
	c.AwaitReason(sweepPolicy, "halted", v1.ReasonHalted)
	c.Present("ConfigMap", "halted1", "halted2")
}

func TestMissedRunsCollapseIntoOneUnlessTooLate(t *testing.T) {
	c := start(t)
	hour := time.Now().UTC().Add(-6 * time.Hour).Hour()
	for name, deadline := range map[string]string{"patient": "", "punctual": "startingDeadline: 1h"} {
		c.Apply(configMap(name, "") + named(name, fmt.Sprintf(`target: {kinds: [ConfigMap], names: [%s]}, when: {olderThan: "0"}, schedule: "0 %d * * *", %s`, name, hour, deadline)))
		c.Patch("SweepPolicy.winnow.dev", name, fmt.Sprintf(`{"status":{"observedGeneration":1,"nextRunTime":"2020-01-01T%02d:00:00Z"}}`, hour), "status")
	}
	s := controller(c)
	for _, name := range []string{"patient", "punctual"} {
		c.AwaitStatus(sweepPolicy, name, func(s harness.Status) bool { return s.NextRunTime.After(time.Now()) })
	}
	c.AwaitGone("ConfigMap", "patient")
	c.Present("ConfigMap", "punctual")
	if passes := strings.Count(s.Log(), `msg="Pass ended" rule=SweepPolicy/`); passes != 1 {
		t.Errorf("there were %d passes", passes)
	}
}
