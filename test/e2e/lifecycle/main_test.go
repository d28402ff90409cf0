// Package lifecycle_test checks what needs a controller to itself: restarts,
// flags, wide rights and broken API groups. Its tests run one at a time.
package lifecycle_test

import (
	"context"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winnow-dev/winnow/test/harness"
)

const sweepPolicy = "SweepPolicy"

var env *harness.Env

func TestMain(m *testing.M) {
	harness.Main(m, &env, harness.Options{Values: "rbac: {allResources: true}", NoController: true, NoWebhook: true})
}

// start returns a case in a cluster with no admission, so that the controller's
// own guards are all there is.
func start(t *testing.T) *harness.Case {
	c := env.Case(t)
	configurations := env.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	c.Must(configurations.DeleteCollection(c.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	c.Eventually(func() error { return c.TryApply(policy("suspend: true, " + everyConfigMap)) })
	c.Delete("SweepPolicy.winnow.dev", "p")
	t.Cleanup(func() {
		_, err := env.Kubectl(context.Background(), "", "delete", "sweeppolicies,clustersweeppolicies", "--all", "--all-namespaces")
		c.Must(err)
	})
	return c
}

// controller runs one until the test ends, or until it is killed.
func controller(c *harness.Case, args ...string) *harness.Server {
	c.Helper()
	s, err := env.StartController(c.Context(), append(args, "--leader-elect=false", "--manage-certs=false")...)
	c.Must(err)
	c.Cleanup(s.Kill)
	return s
}

const everyConfigMap = `target: {kinds: [ConfigMap]}, when: {olderThan: "0"}, `

func configMap(name, metadata string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, %s}}\n", name, metadata)
}

func policy(spec string) string { return named("p", spec) }

func named(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: winnow.dev/v1, kind: SweepPolicy, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}
