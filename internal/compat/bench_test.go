package compat_test

import (
	"fmt"
	"strings"
	"testing"
)

// BenchmarkScan judges objects that are already in memory. Time is linear if ns/object is the same at both sizes.
func BenchmarkScan(b *testing.B) {
	const lookUp = `, context: [{name: wanted, apiCall: {urlPath: /api/v1/namespaces/n0/pods, jmesPath: 'items[].metadata.name'}}]`
	for _, size := range []int{2000, 20000} {
		c := newCluster(b)
		for i := range size {
			c.add(b, fmt.Sprintf("Pod n%d/p%d {labels: {app: a%d}} {status: {phase: %s}}", i%2, i, i%2, []string{"Failed", "Running"}[i%2]))
		}
		for _, test := range [][3]string{
			{"cleanup-age", clusterCleanup, "match: {any: [{resources: {kinds: [Pod], selector: {matchLabels: {app: '*0'}}}}]}" +
				when("{{ time_since('', '{{ target.metadata.creationTimestamp }}', '') }}", "GreaterThan", "1h")},
			{"cleanup-body", clusterCleanup, matching("Pod") + when("{{ target.status.phase }}", "Equals", "Failed")},
			{"cleanup-look-up", clusterCleanup, matching("Pod") + lookUp + when("{{ target.metadata.name }}", "AnyIn", "'{{ wanted }}'")},
			{"cleanup-variable", clusterCleanup, matching("Pod") + strings.TrimSuffix(lookUp, "]") + ", {name: sorted, variable: {jmesPath: 'sort(wanted)'}}]" +
				when("{{ target.metadata.name }}", "AnyIn", "'{{ sorted }}'")},
			{"deleting", deleting, constraints("", "pods", "") + celWhen("object.status.phase == 'Failed'")},
		} {
			b.Run(fmt.Sprintf("%s/%d", test[0], size), func(b *testing.B) {
				r := compile(b, c.set(b), test[1], test[2])
				if due := summary(c.scan(b, r)); len(strings.Fields(due)) != size/2 || strings.Contains(due, "?") {
					b.Fatalf("half the objects should be due, not %.100s", due)
				}
				for b.Loop() {
					c.scan(b, r)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/object")
			})
		}
	}
}
