package sync_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/winnow-dev/winnow/test/harness"
)

func TestKeysFollowObjects(t *testing.T) {
	f := start(t)
	f.configMaps("a", "1", "b", "2")
	f.policy("$NS", `target: {kinds: [cm], namespaces: [$NS], excludeNames: ['x-*']}, value: "{'v': object.data.v, 'n': 1}"`, "")
	a, b, c := f.Expand("$NS/a"), f.Expand("$NS/b"), f.Expand("$NS/c")
	f.awaitKeys(keys{a: `{"n":1,"v":"1"}`, b: `{"n":1,"v":"2"}`})

	f.configMaps("x-left-out", "0", "a", "3", "c", "4")
	f.Delete("ConfigMap", "b")
	f.awaitKeys(keys{a: `{"n":1,"v":"3"}`, c: `{"n":1,"v":"4"}`})
	f.awaitStatus("$NS", func(s status) bool { return s.Ready.Reason == "Active" && s.Keys == 2 && s.TotalDeleted == 1 })
	f.awaitMetric("winnow_sync_keys", is(2))
	f.awaitMetric("winnow_sync_writes_total", is(4))
	f.awaitMetric("winnow_sync_deletions_total", is(1))
	f.awaitMetric("winnow_policy_ready", is(1))
	if count, _, err := env.Controller.Metric(t.Context(), "winnow_sync_lag_seconds_count"); err != nil || count < 4 {
		t.Errorf("the lag was recorded %v times: %v", count, err)
	}
	if finalizers := f.Get(syncPolicy, "$NS").GetFinalizers(); len(finalizers) > 0 {
		t.Errorf("finalizers = %v", finalizers)
	}
}

func TestIdenticalBytesAreNotRewritten(t *testing.T) {
	f := start(t)
	f.configMaps("a", "1")
	f.policy("$NS", byName, "")
	f.awaitKeys(keys{"a": `"1"`})
	f.Patch("ConfigMap", "a", `{"data":{"other":"x"}}`)
	f.configMaps("later", "2")
	f.awaitKeys(keys{"a": `"1"`, "later": `"2"`})
	f.run("again")
	if a := f.stored("a"); a.Version != 1 {
		t.Errorf("the key was written %d times", a.Version)
	}
}

func TestWritesAreBatchedAndTheMarkerComesLast(t *testing.T) {
	f := start(t)
	// Together the large ones are more than etcd takes in one request.
	const small, large = 200, 5
	f.Must(harness.Parallel(small+large, func(i int) error {
		value := "x"
		if i < large {
			value = strings.Repeat("x", 400<<10)
		}
		return f.TryApply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {v: %s}}", i, value))
	}))
	f.policy("$NS", byName, "")
	marker := f.awaitStored(markerKey, nil)
	found, err := f.store.Client.Get(t.Context(), f.prefix+"c", clientv3.WithPrefix(), clientv3.WithRev(marker.CreateRevision))
	f.Must(err)
	revisions := sets.New[int64]()
	for _, kv := range found.Kvs {
		revisions.Insert(kv.ModRevision)
	}
	if len(found.Kvs) != small+large || len(revisions) > 5 {
		t.Errorf("when the marker came there were %d keys, from %d transactions", len(found.Kvs), len(revisions))
	}
}

func TestRecordsForReaders(t *testing.T) {
	f := start(t)
	f.policy("$NS", byName, "")
	first := f.awaitStored(heartbeatKey, nil)
	want := fmt.Sprintf(`{"version":1,"uid":%q,"generation":1}`, f.Get(syncPolicy, "$NS").GetUID())
	if got := string(f.stored(markerKey).Value); got != want {
		t.Errorf("marker = %s, want %s", got, want)
	}
	want = fmt.Sprintf(`{"version":1,"cluster":%q,"policy":%q,`, f.Get("Namespace", "kube-system").GetUID(), f.Namespace)
	if got := string(f.stored(ownerKey).Value); !strings.HasPrefix(got, want) {
		t.Errorf("owner = %s, want it to begin %s", got, want)
	}
	var before, after struct {
		Version int
		Time    time.Time
	}
	next := f.awaitStored(heartbeatKey, func(kv *mvccpb.KeyValue) bool { return kv.Version > first.Version })
	f.Must(json.Unmarshal(first.Value, &before))
	f.Must(json.Unmarshal(next.Value, &after))
	if after.Version != 1 || !after.Time.After(before.Time) {
		t.Errorf("heartbeats: %s, then %s", first.Value, next.Value)
	}
}

func TestTamperingIsRepaired(t *testing.T) {
	f := start(t)
	f.configMaps("a", "1", "b", "2")
	f.policy("$NS", byName, "")
	want := keys{"a": `"1"`, "b": `"2"`}
	f.awaitKeys(want)
	f.put("a", "changed")
	f.remove("b")
	f.put("stray", "x")
	f.put("", "the prefix itself")
	f.awaitKeys(want)

	for _, key := range []string{markerKey, heartbeatKey, ownerKey, ".winnow/", ""} {
		f.awaitStored(heartbeatKey, nil)
		f.remove(key, clientv3.WithPrefix())
		f.awaitStored(ownerKey, nil)
		f.awaitStored(markerKey, nil)
		f.awaitKeys(want)
	}
	f.awaitReason("$NS", "Active")
}

func TestNamespaceSelectorIsFollowed(t *testing.T) {
	f := start(t)
	f.configMaps("a", "1")
	f.policy("$NS", `target: {kinds: [ConfigMap], namespaceSelector: {matchLabels: {mirror: $NS}}}, key: object.metadata.name, value: object.data.v`, "")
	f.awaitReason("$NS", "Active")
	f.hasKeys(keys{})
	f.Patch("Namespace", "$NS", `{"metadata":{"labels":{"mirror":"$NS"}}}`)
	f.awaitKeys(keys{"a": `"1"`})
	f.Patch("Namespace", "$NS", `{"metadata":{"labels":{"mirror":null}}}`)
	f.awaitKeys(keys{})
}

// example applies a file of examples/sync, aimed at the test's store.
func (f *fixture) example(name string) {
	f.Helper()
	text, err := os.ReadFile(harness.Path("examples", "sync", name+".yaml"))
	f.Must(err)
	f.Apply(strings.ReplaceAll(string(text), "http://etcd.example:2379", f.store.URL))
	f.cleanUp(name)
	f.prefix = "/clusters/prod/" + name + "/"
}

func TestNodesExample(t *testing.T) {
	f := start(t)
	f.Apply(`{apiVersion: v1, kind: Node, metadata: {name: bare}}
---
{apiVersion: v1, kind: Node, metadata: {name: worker-1}, spec: {podCIDR: 10.244.1.0/24, podCIDRs: [10.244.1.0/24]},
 status: {addresses: [{type: InternalIP, address: 10.0.0.4}], conditions: [{type: Ready, status: "True"}]}}`)
	f.example("nodes")
	worker := `{"addresses":[{"address":"10.0.0.4","type":"InternalIP"}],"podCIDRs":["10.244.1.0/24"],"ready":true}`
	f.awaitKeys(keys{"worker-1": worker, "bare": `{"addresses":[],"podCIDRs":[],"ready":false}`})
	f.Delete("Node", "bare")
	f.awaitKeys(keys{"worker-1": worker})
}

func TestServicesExample(t *testing.T) {
	f := start(t)
	slice := func(name, endpoints string) string {
		return fmt.Sprintf(`---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, labels: {kubernetes.io/service-name: web}},
 addressType: IPv4, ports: [{name: http, port: 8080}], endpoints: [%s]}
`, name, endpoints)
	}
	value := func(addresses ...string) keys {
		for i, address := range addresses {
			addresses[i] = fmt.Sprintf(`{"address":%q,"ports":{"http":8080},"zone":""}`, address)
		}
		return keys{f.Namespace + "/web": `{"backends":[` + strings.Join(addresses, ",") + `],"ports":{"http":80}}`}
	}
	f.Apply(`{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {example.com/publish: "true"}}, spec: {ports: [{name: http, port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: private}, spec: {ports: [{port: 80}]}}
` + slice("one", "{addresses: [192.0.2.2]}, {addresses: [192.0.2.3], conditions: {ready: false}}") +
		slice("two", "{addresses: [192.0.2.1]}, {addresses: [192.0.2.2]}"))
	f.example("services")
	f.awaitKeys(value("192.0.2.1", "192.0.2.2"))
	if kv := f.stored(f.Namespace + "/web"); kv.Version != 1 {
		t.Errorf("the Service was stored %d times, so once before its endpoints were known", kv.Version)
	}

	f.Apply(slice("one", "{addresses: [192.0.2.3]}"))
	f.awaitKeys(value("192.0.2.1", "192.0.2.2", "192.0.2.3"))
	f.Patch("EndpointSlice", "two", `{"metadata":{"labels":{"kubernetes.io/service-name":"private"}}}`)
	f.awaitKeys(value("192.0.2.3"))
	f.Delete("EndpointSlice", "one")
	f.awaitKeys(value())
	f.Patch("Service", "web", `{"metadata":{"annotations":null}}`)
	f.awaitKeys(keys{})
}
