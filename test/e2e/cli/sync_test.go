package cli_test

import (
	"fmt"
	"testing"

	"github.com/winnow-dev/winnow/test/harness"
)

func TestRunAndDoctorKnowSyncPolicies(t *testing.T) {
	const kind = "SyncPolicy.winnow.dev"
	u := start(t)
	store, err := harness.StartStore(u.Context(), t.TempDir(), false)
	u.Must(err)
	t.Cleanup(store.Close)
	u.Apply(configMaps("a", "b") + fmt.Sprintf(`---
apiVersion: winnow.dev/v1
kind: SyncPolicy
metadata: {name: $NS}
spec:
  target: {kinds: [ConfigMap], namespaces: [$NS], names: [a, b]}
  value: object.metadata.name
  etcd: {endpoints: [%q], prefix: /mirror/}
`, store.URL))
	u.run("run", "$NS").says("2 keys stored, 0 to write, 0 stale, 0 failed")
	u.run("run", "syncpolicy/$NS", "-o", "yaml").says("sync:", "keys: 2")

	store.Close()
	u.awaitCheck("Policies", "Failed", u.Namespace+" is not Ready (StoreUnavailable)")
	u.refused("doctor").says("Check spec.etcd")
	u.refused("run", "$NS", "--timeout", "2s").says("StoreUnavailable")

	u.Patch(kind, "$NS", `{"spec":{"suspend":true}}`)
	u.refused("run", "$NS").says("is suspended")
	u.Delete(kind, "$NS")
}
