// Package operate_test checks the servers as processes: start-up, failover,
// shards and telemetry. Each test runs its own controllers, as a shard of its
// namespace, so that it can stop and kill them.
package operate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/winnow-dev/winnow/test/harness"
)

const sweepPolicy = "SweepPolicy"

var env *harness.Env

func TestMain(m *testing.M) {
	// client-go's own variables: with its defaults, a dead connection is noticed after 45 s.
	harness.Main(m, &env, harness.Options{NoController: true, Values: `
controller:
  extraEnv:
    - {name: HTTP2_READ_IDLE_TIMEOUT_SECONDS, value: "2"}
    - {name: HTTP2_PING_TIMEOUT_SECONDS, value: "10"}
`})
}

func start(t *testing.T) *harness.Case {
	t.Parallel()
	return env.Case(t)
}

// controller starts one for the test's namespace, with a Lease named after it.
func controller(c *harness.Case, args ...string) *harness.Server {
	c.Helper()
	s, err := env.StartController(c.Context(), append([]string{
		"--watch-namespaces=" + c.Namespace, "--leader-elect-resource-name=" + c.Namespace,
	}, args...)...)
	c.Must(err)
	c.Cleanup(s.Kill)
	return s
}

func configMap(name, labels string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {%s}}}\n", name, labels)
}

// expire creates an object that is due at once, and waits until it is removed.
func expire(c *harness.Case, name string) {
	c.Helper()
	c.Apply(configMap(name, `winnow.dev/ttl: "0"`))
	c.AwaitGone("ConfigMap", name)
}

// policy removes the ConfigMaps labelled junk.
func policy(more string) string {
	return `---
{apiVersion: winnow.dev/v1, kind: SweepPolicy, metadata: {name: p},
 spec: {target: {kinds: [ConfigMap], selector: {matchLabels: {junk: "true"}}}, when: {olderThan: "0"}, ` + more + "}}\n"
}

func addJunk(c *harness.Case, n int) {
	c.Helper()
	c.Apply(configMap("junk-0", `junk: "true"`)) // discovers the kind for the rest
	c.Must(harness.Parallel(n-1, func(i int) error { return c.TryApply(configMap(fmt.Sprint("junk-", i+1), `junk: "true"`)) }))
}

// awaitJunk waits until at most limit is left, and returns how much that is.
func awaitJunk(c *harness.Case, limit int) (left int) {
	c.Helper()
	c.Eventually(func() error {
		if left = len(c.Names("ConfigMap", "junk")); left > limit {
			return fmt.Errorf("%d objects are left", left)
		}
		return nil
	})
	return left
}

func awaitMetric(c *harness.Case, s *harness.Server, want float64, name string, labels ...string) {
	c.Helper()
	c.Must(s.Await(c.Context(), func() error {
		got, series, err := s.Metric(c.Context(), name, labels...)
		if err == nil && (series == 0 || got != want) {
			err = fmt.Errorf("%s%v is %v in %d series, want %v", name, labels, got, series, want)
		}
		return err
	}))
}

func awaitLog(c *harness.Case, p *harness.Process, text string) {
	c.Helper()
	c.Eventually(func() error {
		if !strings.Contains(p.Log(), text) {
			return fmt.Errorf("the log lacks %q:\n%.4000s", text, p.Tail(10))
		}
		return nil
	})
}

func awaitExit(c *harness.Case, s *harness.Server, code int) {
	c.Helper()
	c.Eventually(func() error {
		select {
		case <-s.Done():
			return nil
		default:
			return fmt.Errorf("it is still running:\n%s", s.Tail(10))
		}
	})
	if got := s.State().ExitCode(); got != code {
		c.Errorf("the exit code is %d, want %d:\n%s", got, code, s.Tail(10))
	}
}
