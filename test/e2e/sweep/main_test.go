// Package sweep_test checks expiry marks and sweep policies against a real
// control plane, under the chart's default rights.
package sweep_test

import (
	"fmt"
	"testing"

	"github.com/winnow-dev/winnow/test/harness"
)

const (
	sweepPolicy   = "SweepPolicy"
	clusterPolicy = "ClusterSweepPolicy"
	// never is a schedule under which only the run annotation starts a pass.
	never = "schedule: '@every 3650d'"
)

var env *harness.Env

func TestMain(m *testing.M) { harness.Main(m, &env, harness.Options{}) }

func start(t *testing.T) *harness.Case {
	t.Parallel()
	return env.Case(t)
}

// configMap returns a manifest. The metadata is YAML in flow style, such as "labels: {a: b}".
func configMap(name, metadata string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, %s}}\n", name, metadata)
}

// policy returns the manifest of a SweepPolicy named p. The spec is YAML in flow style.
func policy(spec string) string {
	return fmt.Sprintf("---\n{apiVersion: winnow.dev/v1, kind: SweepPolicy, metadata: {name: p}, spec: {%s}}\n", spec)
}
