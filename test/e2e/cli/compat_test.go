package cli_test

import (
	"testing"
)

func TestConvertedPolicyChoosesTheSameObjects(t *testing.T) {
	u := start(t)
	u.Apply(configMap("a", "labels: {stage: preview}") + configMap("b", "labels: {stage: preview}") + configMap("pinned", "labels: {stage: preview}") +
		configMap("c", "labels: {stage: prod}"))
	original := u.file(`
apiVersion: kyverno.io/v2
kind: CleanupPolicy
metadata: {name: p}
spec:
  schedule: "0 0 29 2 *"
  match: {any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {stage: preview}}}}]}
  conditions: {all: [{key: "{{ target.metadata.name }}", operator: NotEquals, value: pinned}]}
`)
	u.same("due by the original", u.run("plan", "-f", original, "-o", "json").report().names("Due"), "a", "b")
	u.run("why", "cm/a", "-f", original).says(u.Expand("CleanupPolicy/$NS/p: goes"))

	converted := u.run("convert", "-f", original).stdout
	u.same("due by the converted", u.try(converted, "plan", "-f", "-", "-o", "json").exits(0).report().names("Due"), "a", "b")
	u.Apply(converted)
	u.run("run", "p")
	u.same("left", u.Names("ConfigMap", ""), "c", "pinned")
}

func TestFollowsTheControllersFormats(t *testing.T) {
	u := start(t)
	u.Apply(configMap("by-rule", "labels: {janitor-sample: $NS}") + configMap("by-label", "labels: {cleanup.kyverno.io/ttl: 2h}"))
	u.run("why", "cm/by-rule").says("by ExpiryMark", "kube-janitor rule sample: ttl 3d")
	u.run("why", "cm/by-rule", "--janitor-exclude-namespaces", "$NS").says("Deadline: none")
	u.run("why", "cm/by-label").says("Deadline: none", "pass --compat=kyverno")
	u.same("upcoming", u.run("upcoming", "--within", "1w", "--compat", "kyverno,janitor", "-o", "json").report().names(""), "by-label", "by-rule")
}
