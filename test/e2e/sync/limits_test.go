package sync_test

import (
	"slices"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// putAll stores keys that no object has, all at once.
func (f *fixture) putAll(names ...string) {
	f.Helper()
	var ops []clientv3.Op
	for _, name := range names {
		ops = append(ops, clientv3.OpPut(f.prefix+name, "x"))
	}
	_, err := f.store.Client.Txn(f.Context()).Then(ops...).Commit()
	f.Must(err)
}

func TestHaltHoldsDeletionsAndNotWrites(t *testing.T) {
	f := start(t)
	f.policy("$NS", byName+", limits: {haltAbove: 2}", "")
	f.awaitReason("$NS", "Active")
	f.putAll("x", "y", "z")
	f.awaitReason("$NS", "Halted", "3 of 3 keys")
	f.remove("z")
	f.configMaps("a", "1")
	f.awaitKeys(keys{"a": `"1"`, "x": "x", "y": "x"})

	// Judged afresh, two may go. One more within the minute is too many.
	f.run("1")
	f.hasKeys(keys{"a": `"1"`})
	f.Delete("ConfigMap", "a")
	f.awaitReason("$NS", "Halted", "3 of 3 keys")
	f.hasKeys(keys{"a": `"1"`})
}

func TestRateSurvivesANewRunner(t *testing.T) {
	f := start(t)
	f.policy("$NS", byName+", limits: {rate: {count: 2, per: 1h}}", "")
	f.awaitReason("$NS", "Active")
	f.putAll("v", "w", "x", "y", "z")
	f.awaitStatus("$NS", func(s status) bool { return s.TotalDeleted == 2 && s.Stale == 3 && s.RateWindow.Reserved == 2 })
	if s := f.run("1"); s.TotalDeleted != 2 || s.Keys != 3 {
		t.Errorf("status = %+v", s)
	}
	f.policy("$NS", byName+", limits: {rate: {count: 2, per: 1s}}", "")
	f.awaitKeys(keys{})
}

func TestDryRunAndSuspendWriteNothing(t *testing.T) {
	f := start(t)
	f.configMaps("a", "1", "b", "2")
	f.policy("$NS", byName+", dryRun: true", "leaseTTL: 1h")
	f.awaitStatus("$NS", func(s status) bool { return s.Ready.Reason == "DryRun" && s.Pending == 2 })
	f.hasKeys(keys{})
	if f.stored(ownerKey) != nil {
		t.Error("a dry run claimed the prefix")
	}

	f.policy("$NS", byName, "")
	want := keys{"a": `"1"`, "b": `"2"`}
	f.awaitKeys(want)
	f.policy("$NS", byName+", suspend: true", "")
	f.awaitReason("$NS", "Suspended")
	f.Delete("ConfigMap", "b")
	f.configMaps("a", "3")

	f.policy("$NS", byName+", dryRun: true, limits: {haltAbove: 0}", "")
	s := f.awaitReason("$NS", "Halted", "A real run would halt")
	var samples []string
	for _, sample := range s.Samples {
		samples = append(samples, sample.Object+": "+sample.Reason)
	}
	if !slices.Equal(samples, []string{"a: the key would be written", "b: the key would be deleted"}) {
		t.Errorf("samples = %q", samples)
	}
	f.hasKeys(want)
}
