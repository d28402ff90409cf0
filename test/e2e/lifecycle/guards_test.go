package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/test/harness"
)

const clusterPolicy = "ClusterSweepPolicy"

func clusterWide(target string) string {
	return `---
{apiVersion: winnow.dev/v1, kind: ClusterSweepPolicy, metadata: {name: p}, spec: {schedule: '@every 3650d', when: {olderThan: "0"}, target: {` + target + "}}}\n"
}

func TestAPolicyThatAdmissionNeverSawIsCheckedAllTheSame(t *testing.T) {
	c := start(t)
	c.Apply(configMap("a", "") + named("typo", `target: {kinds: [ConfigMap], selectr: {matchLabels: {a: b}}}, when: {olderThan: "0"}`) +
		named("blank", `target: {kinds: [ConfigMap], names: null}, when: {olderThan: "0"}`) + named("empty", `target: {kinds: [ConfigMap]}, when: {}`) +
		configMap("b", "") + named("good", `target: {kinds: [ConfigMap], names: [b]}, when: {olderThan: "0"}`))
	controller(c)
	for name, field := range map[string]string{"typo": "spec.target.selectr", "blank": "spec.target.names", "empty": "spec.when"} {
		if s := c.AwaitReason(sweepPolicy, name, v1.ReasonInvalid); !strings.Contains(s.Ready.Message, field) {
			t.Errorf("%s says %q", name, s.Ready.Message)
		}
	}
	c.AwaitGone("ConfigMap", "b")
	c.Present("ConfigMap", "a")
}

func TestWinnowAndTheClustersOwnObjectsAreNeverRemoved(t *testing.T) {
	c := start(t)
	controller(c)
	c.Apply(clusterWide("kinds: [Namespace, CustomResourceDefinition, ClusterRole, ClusterRoleBinding], names: [default, 'kube-*', '*winnow*']"))
	if run := c.RunPass(clusterPolicy, "p").LastRun; run.Scanned < 12 || run.Spared != run.Scanned {
		t.Errorf("lastRun = %+v", run)
	}
}

func TestANamespaceOrCRDStaysForWhatItHolds(t *testing.T) {
	c := start(t)
	for _, name := range []string{"holds-kept", "holds-protected", "holds-nothing"} {
		c.AddNamespace(name, nil)
	}
	c.Apply(configMap("a", "namespace: holds-protected, labels: {winnow.dev/protect: always}") + configMap("a", "namespace: holds-nothing"))
	for kind, metadata := range map[string]string{"Kept": "namespace: holds-kept, annotations: {winnow.dev/keep: 'true'}", "System": "namespace: kube-system", "Plain": ""} {
		c.Apply(harness.CRD("holds.example.com", "v1", kind, strings.ToLower(kind)+"s", "Namespaced") +
			fmt.Sprintf("---\n{apiVersion: holds.example.com/v1, kind: %s, metadata: {name: a, %s}}", kind, metadata))
	}
	controller(c)
	c.Apply(clusterWide("kinds: [Namespace, CustomResourceDefinition], names: ['*holds*']"))
	c.RunPass(clusterPolicy, "p")
	c.AwaitGone("Namespace", "holds-nothing")
	c.AwaitGone("CustomResourceDefinition", "plains.holds.example.com")
	c.Present("Namespace", "holds-kept", "holds-protected")
	c.Present("CustomResourceDefinition", "kepts.holds.example.com", "systems.holds.example.com")
}

func TestABrokenAPIAffectsOnlyWhatDependsOnIt(t *testing.T) {
	c := start(t)
	c.AddNamespace("unlistable", map[string]string{"winnow.dev/ttl": "0"})
	// Neither Service exists, so nothing is dialled.
	crd := strings.Replace(harness.CRD("broken.example.com", "v1", "Widget", "widgets", "Namespaced"), "  versions:\n", `  versions:
    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
`, 1)
	c.Apply(crd + "---\n{apiVersion: broken.example.com/v1, kind: Widget, metadata: {name: w}}")
	c.Patch("CustomResourceDefinition", "widgets.broken.example.com",
		`{"spec":{"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"service":{"namespace":"$NS","name":"absent"}}}}}}`)
	c.Apply(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.dead.example.com},
  spec: {group: dead.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: $NS, name: absent}}}`)
	c.Eventually(func() error {
		catalog, err := c.Admin.Discover(c.Context())
		if err == nil && !slices.Contains(catalog.FailedGroups(), "dead.example.com") {
			err = fmt.Errorf("failed groups: %v", catalog.FailedGroups())
		}
		return err
	})

	c.Apply(configMap("marked", "labels: {winnow.dev/ttl: '0'}") + configMap("swept", "") +
		policy(`target: {kinds: [Thing.dead.example.com, ConfigMap], names: [swept]}, when: {olderThan: "0"}`) +
		named("unconvertible", `target: {kinds: [Widget.broken.example.com]}, when: {olderThan: "0"}`))
	s := controller(c)
	c.AwaitGone("ConfigMap", "marked", "swept")
	c.AwaitReason(sweepPolicy, "p", v1.ReasonUnavailable)
	c.AwaitReason(sweepPolicy, "unconvertible", v1.ReasonUnavailable)
	c.Eventually(func() error {
		if !strings.Contains(s.Log(), `msg="Cannot judge" rule=ExpiryMark object="Namespace unlistable"`) {
			return fmt.Errorf("the Namespace was not reported")
		}
		return nil
	})
	c.Present("Namespace", "unlistable")

	c.Patch("CustomResourceDefinition", "widgets.broken.example.com", `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
	c.Delete("APIService", "v1.dead.example.com")
	c.AwaitGone("Namespace", "unlistable")
	c.AwaitStatus(sweepPolicy, "unconvertible", func(s harness.Status) bool { return s.TotalDeleted == 1 })
}

func TestTheDryRunFlagHoldsForEveryRule(t *testing.T) {
	c := start(t)
	c.Apply(configMap("marked", "labels: {winnow.dev/ttl: '0'}") + policy(everyConfigMap+"backup: 1h"))
	s := controller(c, "--dry-run")
	c.AwaitStatus(sweepPolicy, "p", func(s harness.Status) bool {
		return s.Ready.Reason == v1.ReasonDryRun && s.LastRun != nil && s.LastRun.Due == 1
	})
	c.Eventually(func() error {
		if !strings.Contains(s.Log(), c.Expand(`(dry run)" object="ConfigMap $NS/marked" uid=`+string(c.Get("ConfigMap", "marked").GetUID())+" rule=ExpiryMark")) {
			return fmt.Errorf("the mark was not reported")
		}
		return nil
	})
	c.Present("ConfigMap", "marked")
}

func TestNothingGoesWithoutItsBackupAndNoSecretIsQuoted(t *testing.T) {
	c := start(t)
	const value, encoded = "hunter2hunter2", "aHVudGVyMmh1bnRlcjI"
	c.Apply("{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {password: " + value + "}}\n" +
		policy(`target: {kinds: [Secret]}, when: {olderThan: "0"}, backup: 1h`) +
		named("prying", `target: {kinds: [Secret]}, when: {expressions: ["timestamp(object.data.password) < now"]}`))
	s := controller(c, "--backup-max-bytes=10", "-v=9")
	if status := c.AwaitReason(sweepPolicy, "p", v1.ReasonFailed); !strings.Contains(status.Ready.Message, "--backup-max-bytes") {
		t.Errorf("Ready says %q", status.Ready.Message)
	}
	c.AwaitStatus(sweepPolicy, "prying", func(s harness.Status) bool { return s.LastRun != nil && s.LastRun.Unknown == 1 })
	c.Present("Secret", "a")
	visible, err := env.Kubectl(c.Context(), "", "get", "sweeppolicies,events", "-n", c.Namespace, "-o", "yaml")
	c.Must(err)
	if all := visible + s.Log(); strings.Contains(all, value) || strings.Contains(all, encoded) {
		t.Error("the Secret's value is in a log, an event or a status")
	}
}

func TestEveryKindThatUnusedKnows(t *testing.T) {
	c := start(t)
	c.Apply(harness.CRD("gateway.networking.k8s.io", "v1", "Gateway", "gateways", "Namespaced") + `---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge, namespace: default},
 spec: {listeners: [{tls: {certificateRefs: [{name: $NS-used, namespace: $NS}]}}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: $NS-used},
 subjects: [{kind: ServiceAccount, name: $NS-used}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS-used}}
`)
	kinds := map[string]string{"Secret": "v1", "ServiceAccount": "v1", "Role": "rbac.authorization.k8s.io/v1", "ClusterRole": "rbac.authorization.k8s.io/v1"}
	for kind, version := range kinds {
		for _, name := range []string{"$NS-used", "$NS-idle"} {
			c.Apply(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}}", version, kind, name))
		}
	}
	controller(c)
	c.Apply(`{apiVersion: winnow.dev/v1, kind: ClusterSweepPolicy, metadata: {name: p}, spec: {schedule: '@every 3650d',
  when: {unused: {}, for: "0"}, target: {kinds: [Secret, ServiceAccount, Role, ClusterRole], names: ['$NS-*']}}}`)
	if run := c.RunPass(clusterPolicy, "p").LastRun; run.Deleted != 4 {
		t.Errorf("lastRun = %+v", run)
	}
	for kind := range kinds {
		c.Present(kind, "$NS-used")
	}
}
