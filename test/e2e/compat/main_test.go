// Package compat_test runs the inputs of Kyverno's cleanup controller,
// kube-janitor and k8s-ttl-controller against a real control plane.
package compat_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/winnow-dev/winnow/test/harness"
)

const values = `
compat: [kyverno, janitor, ttl-controller]
rbac:
  extraResources: [{apiGroups: [""], resources: [persistentvolumeclaims]}]
janitor:
  excludeResources: [services]
  deploymentTimeAnnotation: example.com/deployed
  deleteNotification: 3600
  rules:
    - {id: scratch, resources: [configmaps], jmespath: "data.purpose == 'scratch'", ttl: 1s}
    - {id: idle-claims, resources: [persistentvolumeclaims], jmespath: _context.pvc_is_not_referenced, ttl: 1s}
`

const (
	cleanupPolicy  = "CleanupPolicy.kyverno.io"
	clusterCleanup = "ClusterCleanupPolicy.kyverno.io"
	deletingPolicy = "DeletingPolicy.policies.kyverno.io"
	nsDeleting     = "NamespacedDeletingPolicy.policies.kyverno.io"

	// rarely is a schedule under which a test starts its own run.
	rarely      = "schedule: '0 0 29 2 *'"
	everySecond = "schedule: '* * * * * * *'"
)

var (
	env *harness.Env
	// rulesFlag stands in for the volume that a Pod would have.
	rulesFlag string
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12")
	err := setUp(context.Background())
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
	}
	if env != nil {
		env.Stop()
	}
	os.Exit(code)
}

func setUp(ctx context.Context) (err error) {
	const noRules = "--janitor-rules-file="
	if env, err = harness.Start(ctx, harness.Options{Values: values, ControllerArgs: []string{noRules}}); err != nil {
		return err
	}
	rules, err := env.Client.CoreV1().ConfigMaps(harness.Namespace).Get(ctx, "winnow-janitor-rules", metav1.GetOptions{})
	if err != nil {
		return err
	}
	file := filepath.Join(env.Dir, "rules.yaml")
	if err := os.WriteFile(file, []byte(rules.Data["rules.yaml"]), 0o600); err != nil {
		return err
	}
	rulesFlag = noRules + file
	if err := restart(ctx); err != nil {
		return err
	}
	// The CRDs come while the controller runs.
	return harness.NewUser(env.Config).Apply(ctx, "", strings.Join([]string{
		crd("kyverno.io", "CleanupPolicy", "Namespaced", "v2", "v2beta1"), crd("kyverno.io", "ClusterCleanupPolicy", "Cluster", "v2", "v2beta1"),
		deletingCRD, crd("policies.kyverno.io", "NamespacedDeletingPolicy", "Namespaced", "v1beta1", "v1"), crd("kyverno.io", "GlobalContextEntry", "Cluster", "v2beta1", "v2"),
	}, ""))
}

// restart replaces the controller. Only a test that is not parallel may call it.
func restart(ctx context.Context, args ...string) (err error) {
	env.Controller.Stop()
	env.Controller, err = env.StartController(ctx, append([]string{rulesFlag}, args...)...)
	return err
}

var deletingCRD = crd("policies.kyverno.io", "DeletingPolicy", "Cluster", "v1beta1", "v1", "v1alpha1")

// crd takes any spec, and stores the first version.
func crd(group, kind, scope string, versions ...string) string {
	var served []string
	for i, version := range versions {
		served = append(served, fmt.Sprintf("{name: %s, served: true, storage: %t, subresources: {status: {}}, "+
			"schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}", version, i == 0))
	}
	return fmt.Sprintf("---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]s.%[1]s}, "+
		"spec: {group: %[1]s, scope: %[4]s, names: {kind: %[2]s, plural: %[3]s}, versions: [%[5]s]}}\n",
		group, kind, strings.TrimSuffix(strings.ToLower(kind), "y")+"ies", scope, strings.Join(served, ", "))
}

func start(t *testing.T) *harness.Case {
	t.Parallel()
	return env.Case(t)
}

// object returns a manifest. The metadata and the rest are YAML in flow style.
func object(apiVersion, kind, name, metadata, rest string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}\n", apiVersion, kind, name, metadata, rest)
}

func configMap(name, metadata string) string { return object("v1", "ConfigMap", name, metadata, "") }

func pod(name, metadata, spec string) string {
	return object("v1", "Pod", name, metadata, "spec: {containers: [{name: c, image: i}], "+spec+"}")
}

// policy returns a policy that is named after the test's namespace.
func policy(kind, version, spec string) string {
	name, group, _ := strings.Cut(kind, ".")
	return object(group+"/"+version, name, "$NS", "", "spec: {"+spec+"}")
}

func matching(kind string) string { return "match: {any: [{resources: {kinds: [" + kind + "]}}]}" }

// ownConfigMaps are the constraints of a deleting policy that stays in the test's namespace.
const ownConfigMaps = "matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}, resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps]}]}"

// awaitStatus waits until a policy's status, as text, holds want.
func awaitStatus(c *harness.Case, kind, want string) {
	c.Helper()
	c.Eventually(func() error {
		if status := fmt.Sprint(c.Get(kind, "$NS").Object["status"]); !strings.Contains(status, want) {
			return fmt.Errorf("the status is %s, want %q", status, want)
		}
		return nil
	})
}

func lastExecution(c *harness.Case, kind string) string {
	text, _, _ := unstructured.NestedString(c.Get(kind, "$NS").Object, "status", "lastExecutionTime")
	return text
}

// run starts a pass of a policy that the controller has taken up.
func run(c *harness.Case, kind string) {
	c.Helper()
	awaitStatus(c, kind, "reason:Active")
	c.Patch(kind, "$NS", `{"metadata":{"annotations":{"winnow.dev/run":"now"}}}`)
}

func awaitLog(c *harness.Case, parts ...string) {
	c.Helper()
	c.Eventually(func() error {
	lines:
		for line := range strings.Lines(env.Controller.Log()) {
			for _, part := range parts {
				if !strings.Contains(line, c.Expand(part)) {
					continue lines
				}
			}
			return nil
		}
		return fmt.Errorf("no line of the log has %q", parts)
	})
}
