package sync_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/winnow-dev/winnow/test/harness"
)

// byData takes both key and value from a ConfigMap's data.
const byData = `target: {kinds: [ConfigMap], namespaces: [$NS]}, key: object.data.k, value: object.data.v`

func (f *fixture) data(name, data string) {
	f.Helper()
	f.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}", name, data))
}

func TestOneKeyForTwoObjectsIsReported(t *testing.T) {
	f := start(t)
	f.data("a", "k: same, v: first")
	f.data("b", "k: same, v: second")
	f.policy("$NS", byData, "")
	s := f.awaitReason("$NS", "Failed", "ConfigMap $NS/b", "also the key of ConfigMap $NS/a")
	if s.Failed != 1 || len(s.Samples) != 1 {
		t.Errorf("status = %+v", s)
	}
	f.hasKeys(keys{"same": `"first"`})
	f.awaitMetric("winnow_sync_failed_objects", is(1))

	f.Delete("ConfigMap", "a")
	f.awaitKeys(keys{"same": `"second"`})
	if s := f.awaitReason("$NS", "Active"); s.TotalDeleted != 0 {
		t.Error("the key was deleted between its two owners")
	}
}

func TestObjectThatCannotBeEvaluatedKeepsItsKey(t *testing.T) {
	f := start(t)
	for _, name := range []string{"no-key", "no-value", "goes", "goes-unseen"} {
		f.data(name, "v: old, k: "+name)
	}
	f.policy("$NS", byData, "")
	want := keys{"no-key": `"old"`, "no-value": `"old"`, "goes": `"old"`, "goes-unseen": `"old"`}
	f.awaitKeys(want)
	f.data("no-key", "v: new")
	f.data("no-value", "k: no-value")
	f.awaitStatus("$NS", func(s status) bool { return s.Failed == 2 })
	f.hasKeys(want)

	// A new runner cannot tell which of the keys that it finds is no-key's.
	f.awaitRemoved()
	f.Delete("ConfigMap", "goes-unseen")
	f.policy("$NS", byData, "")
	f.awaitReason("$NS", "Failed", "until every object's key is known")
	f.Delete("ConfigMap", "goes")
	delete(want, "goes")
	f.awaitKeys(want)

	f.data("no-key", "k: no-key, v: new")
	f.awaitKeys(keys{"no-key": `"new"`, "no-value": `"old"`})
}

func TestKeysStayInTheirPlace(t *testing.T) {
	f := start(t)
	bad := []string{".winnow/owner", "x/.winnow/owner", "../prod-2/x", "/x", "x//y", "x\ny", strings.Repeat("k", 1025)}
	for i, key := range bad {
		f.data(fmt.Sprint("bad", i), fmt.Sprintf("v: x, k: %q", key))
	}
	f.data("large", "k: large, v: "+strings.Repeat("x", 600<<10))
	f.data("good", "k: a/b, v: x")
	f.policy("$NS", byData, "")
	f.awaitStatus("$NS", func(s status) bool { return s.Ready.Reason == "Failed" && s.Failed == int64(len(bad))+1 })
	f.hasKeys(keys{"a/b": `"x"`})
	if owner := f.stored(ownerKey); owner.Version != 1 {
		t.Errorf("the owner key was rewritten: %v", owner)
	}
}

func TestUnreadableSourceDeletesNothing(t *testing.T) {
	f := start(t)
	f.configMaps("a", "1", "b", "2")
	f.policy("$NS", byName, "")
	f.awaitKeys(keys{"a": `"1"`, "b": `"2"`})

	both := func(kind string) string { return strings.Replace(byName, "ConfigMap", "ConfigMap, "+kind, 1) }
	f.policy("$NS", both("Secret"), "")
	f.awaitReason("$NS", "Forbidden", "secrets", "rbac.extraResources")
	f.Delete("ConfigMap", "b")
	f.configMaps("c", "3")
	f.awaitKeys(keys{"a": `"1"`, "b": `"2"`, "c": `"3"`})

	f.policy("$NS", both("Widget.$NS.example.com"), "")
	f.awaitReason("$NS", "KindNotFound")
	f.hasKeys(keys{"a": `"1"`, "b": `"2"`, "c": `"3"`})

	f.grant(`{apiGroups: [$NS.example.com], resources: [widgets], verbs: [list, watch]}`)
	f.Apply(harness.CRD("$NS.example.com", "v1", "Widget", "widgets", "Namespaced"))
	f.Apply(`{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: w}, data: {v: [1, true]}}`)
	f.awaitKeys(keys{"a": `"1"`, "c": `"3"`, "w": `[1,true]`})
	f.awaitReason("$NS", "Active")
}

func TestSecretDataIsNeverShown(t *testing.T) {
	f := start(t)
	const plain, encoded = "hunter2hunter2", "aHVudGVyMmh1bnRlcj"
	f.grant(`{apiGroups: [""], resources: [secrets], verbs: [list, watch]}`)
	for _, name := range []string{"a", "b", "fails"} {
		f.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {v: %s}}", name, plain))
	}
	spec := `target: {kinds: [Secret], namespaces: [$NS]}, key: object.data.v, value: "object.metadata.name == 'fails' ? object.data[object.data.v] : 1"`
	check := func() {
		t.Helper()
		if text := fmt.Sprint(f.Get(syncPolicy, "$NS").Object) + env.Controller.Log(); strings.Contains(text, plain) || strings.Contains(text, encoded) {
			t.Errorf("the Secret's data is in the log or in %v", f.Get(syncPolicy, "$NS").Object)
		}
	}
	f.policy("$NS", spec+", dryRun: true", "")
	f.awaitStatus("$NS", func(s status) bool { return s.Failed == 2 && s.Pending == 1 })
	check()
	f.policy("$NS", spec, "")
	f.awaitStatus("$NS", func(s status) bool { return s.Keys == 1 })
	for _, name := range []string{"a", "b", "fails"} {
		f.Delete("Secret", name)
	}
	f.awaitStatus("$NS", func(s status) bool { return s.TotalDeleted == 1 })
	check()
}

func TestMarkerWaitsForEveryKey(t *testing.T) {
	for name, data := range map[string]string{"no key": "v: x", "no value": "k: b", "too large": "k: b, v: " + strings.Repeat("x", 600<<10)} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.data("a", "k: a, v: x")
			f.data("b", data)
			f.policy("$NS", byData, "")
			heldBack := func() {
				t.Helper()
				f.awaitReason("$NS", "Failed", "synced marker is held back", "ConfigMap $NS/b")
				f.awaitStored(heartbeatKey, nil)
				f.Eventually(func() error {
					if marker := f.stored(markerKey); marker != nil {
						return fmt.Errorf("there is a marker: %v", marker)
					}
					return f.compare(keys{"a": `"x"`})
				})
			}
			heldBack()
			f.data("b", "k: b, v: x")
			if marker := f.awaitStored(markerKey, nil); marker.CreateRevision < f.stored("b").CreateRevision {
				t.Error("the marker came before the key")
			}

			// Once written, it stays until the spec changes.
			f.awaitReason("$NS", "Active")
			f.Delete("ConfigMap", "b")
			f.awaitKeys(keys{"a": `"x"`})
			f.data("b", data)
			if s := f.awaitReason("$NS", "Failed"); strings.Contains(s.Ready.Message, "held back") || f.stored(markerKey) == nil {
				t.Errorf("the marker was taken back: %s", s.Ready.Message)
			}
			f.policy("$NS", byData+", limits: {haltAbove: 100}", "")
			heldBack()
		})
	}
}
