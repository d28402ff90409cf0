package cli_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/winnow-dev/winnow/test/harness"
)

const benchObjects = 50000

// BenchmarkPlanMemory reports the plugin's peak resident memory while it plans
// over 50,000 ConfigMaps of 1 KiB, nearly all of which are due, and so held. It
// does so live, and on a List of them in the layout of kubectl get.
func BenchmarkPlanMemory(b *testing.B) {
	// The controller would only compete for the machine.
	env.Controller.Stop()
	u := user{env.Case(b)}
	asYAML, asJSON := filepath.Join(b.TempDir(), "objects.yaml"), filepath.Join(b.TempDir(), "objects.json")
	u.writeList(asYAML, "apiVersion: v1\nitems:\n", "", "kind: List\n", func(text []byte) ([]byte, error) {
		return yaml.JSONToYAML(slices.Concat([]byte("["), text, []byte("]")))
	})
	u.writeList(asJSON, `{"apiVersion": "v1", "items": [`, ",\n", `], "kind": "List"}`, func(text []byte) ([]byte, error) {
		return json.MarshalIndent(json.RawMessage(text), "        ", "    ")
	})
	u.seed()
	// Linux may map a file that the linker has just written in huge pages, and count
	// all of each as resident. People run an installed copy.
	installed := filepath.Join(b.TempDir(), "kubectl-winnow")
	u.Must(exec.Command("install", harness.Path("bin", "kubectl-winnow"), installed).Run())
	sources := [][]string{{"live"}, {"yaml", "--objects", asYAML}, {"json", "--objects", asJSON}}

	// The second is a costlier kind of plan, with bodies, CEL and a ranking.
	for _, plan := range [][]string{
		{"age", "-f", u.file(policy(always))},
		{"retain-ahead", "--at", "1d", "-f", u.file(policy(`target: {kinds: [ConfigMap]},
  when: {olderThan: 1h, expressions: ["object.data.state == 'done'"]}, retain: {newest: 1, groupBy: "object.metadata.labels.pipeline"}`))},
	} {
		for _, source := range sources {
			b.Run(plan[0]+"/"+source[0], func(b *testing.B) {
				var peak float64
				for b.Loop() {
					cmd := u.command(append(append([]string{"plan"}, plan[1:]...), source[1:]...)...)
					var out tail
					cmd.Path, cmd.Stdout = installed, &out
					if err := cmd.Run(); err != nil || !strings.Contains(string(out), fmt.Sprint(benchObjects, " objects: ")) || strings.Contains(string(out), ": 0 due") {
						b.Fatalf("%v: %s", err, out)
					}
					peak = max(peak, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
				}
				b.ReportMetric(peak, "peak-RSS-MiB")
			})
		}
	}
}

// tail keeps the end of what is written. Linux counts the memory that a parent
// has when it starts a child toward the child's peak, so this process stays small.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-4096):]
	return len(p), nil
}

// benchObject returns the JSON of a ConfigMap, whose creation time differs from its neighbours'.
func (u user) benchObject(number, lastDigit string) []byte {
	return fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","data":{"log":%q,"state":"done"},"metadata":{"name":"build-cache-%s","namespace":%q,`+
		`"uid":"00000000-0000-4000-8000-000000%[2]s","creationTimestamp":"2026-01-01T00:00:0%[4]sZ","labels":{"pipeline":"nightly"}}}`,
		strings.Repeat("0123456789abcde\n", 64), number, u.Namespace, lastDigit)
}

func (u user) writeList(path, head, separator, end string, encode func([]byte) ([]byte, error)) {
	item, err := encode(u.benchObject("NUMBER", "DIGIT"))
	u.Must(err)
	file, err := os.Create(path)
	u.Must(err)
	out := bufio.NewWriter(file)
	for i := range benchObjects {
		_, _ = out.WriteString(head + strings.NewReplacer("NUMBER", fmt.Sprintf("%06d", i), "DIGIT", fmt.Sprint(i%10)).Replace(string(item))) // Flush has the error
		head = separator
	}
	_, _ = out.WriteString(end)
	u.Must(errors.Join(out.Flush(), file.Close()))
}

// seed writes the objects straight into etcd, which is many times faster than creating them.
func (u user) seed() {
	const batch = 100
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{env.Etcd.URL}})
	u.Must(err)
	defer func() { _ = etcd.Close() }()
	for first := 0; first < benchObjects; first += batch {
		var puts []clientv3.Op
		for i := range batch {
			number := fmt.Sprintf("%06d", first+i)
			puts = append(puts, clientv3.OpPut("/registry/configmaps/"+u.Namespace+"/build-cache-"+number, string(u.benchObject(number, number[5:]))))
		}
		_, err := etcd.Txn(u.Context()).Then(puts...).Commit()
		u.Must(err)
	}
	// A list is served once the API server's cache has caught up.
	u.Eventually(func() error {
		_, err := env.Client.CoreV1().ConfigMaps(u.Namespace).List(u.Context(), metav1.ListOptions{Limit: 1})
		return err
	})
}
