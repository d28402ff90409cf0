package multicluster_test

import (
	"context"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winnow-dev/winnow/test/harness"
)

func TestHubCredentialsWriteOnlyTheirOwnNamespace(t *testing.T) {
	e, _ := start(t)
	ctx, core := t.Context(), north.Typed.CoreV1()
	_, listAll := core.ConfigMaps("").List(ctx, metav1.ListOptions{})
	_, listSecrets := core.Secrets("winnow-hub").List(ctx, metav1.ListOptions{})
	roster, err := core.ConfigMaps("winnow-hub").Get(ctx, "members", metav1.GetOptions{})
	e.Must(err)
	_, editRoster := core.ConfigMaps("winnow-hub").Update(ctx, roster, metav1.UpdateOptions{})
	for what, err := range map[string]error{
		"publishing as east":        put(ctx, north, "winnow-member-east", "export."+e.Namespace+".web", "1", record("192.0.2.9")),
		"deleting east's heartbeat": core.ConfigMaps("winnow-member-east").Delete(ctx, "heartbeat", metav1.DeleteOptions{}),
		"writing elsewhere":         put(ctx, north, e.Namespace, "x", "1", ""),
		"editing the roster":        editRoster,
		"reading all ConfigMaps":    listAll,
		"reading Secrets":           listSecrets,
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s gave %v, want Forbidden", what, err)
		}
	}
}

func TestIdentityIsTheNamespaceOnTheRoster(t *testing.T) {
	e, w := start(t)
	// A tenant makes a namespace just like a member's, and lets everyone read it.
	const tenant = "winnow-member-tenant"
	e.AddNamespace(tenant, nil)
	e.Must(e.Admin.Apply(t.Context(), tenant, `
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: read},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: Group, name: "system:authenticated"}]}`))
	e.Must(put(t.Context(), e.Admin, tenant, "heartbeat", "1", ""))
	e.Must(put(t.Context(), e.Admin, tenant, "export."+e.Namespace+".web", "1", record("192.0.2.66")))

	e.Must(put(t.Context(), north, "winnow-member-north", "export."+e.Namespace+".web", "1", record("192.0.2.9")))
	w.awaitEndpoints("web", "north 192.0.2.9 http:8080")
	w.awaitImport("web", "Ready", "north")
}

func TestUnreadableRecordRemovesNothingAndStopsNobodyElse(t *testing.T) {
	e, w := start(t)
	e.Apply(exported("web", "192.0.2.1"))
	e.northExports("web", "1", record("192.0.2.9"))
	w.awaitEndpoints("web", "east 192.0.2.1 http:8080", "north 192.0.2.9 http:8080")

	e.northExports("web", "2", record("192.0.2.10"))
	if why := w.AwaitEvent("web", "ExportRejected")[0].Message; !strings.Contains(why, `cluster north`) || !strings.Contains(why, `version "2"`) {
		t.Errorf("the event says %q", why)
	}
	w.awaitMetric(1, "member_rejected", `member="north"`)
	e.northExports("web", "1", record("127.0.0.1"))
	w.awaitLog("Rejected a record", "$NS/web", "not a routable IPv4 address")
	e.Apply(backend("web", "192.0.2.2"))
	w.awaitEndpoints("web", "east 192.0.2.2 http:8080", "north 192.0.2.9 http:8080")

	e.Delete("ConfigMap", "winnow-member-north/export.$NS.web")
	w.awaitEndpoints("web", "east 192.0.2.2 http:8080")
}

func TestMemberTakenOffTheRosterLosesItsExports(t *testing.T) {
	e, w := begin(t)
	e.northExports("web", "1", record("192.0.2.9"))
	w.awaitEndpoints("web", "north 192.0.2.9 http:8080")
	e.Patch("ConfigMap", "winnow-hub/members", `{"data":{"members":"east west"}}`)
	defer e.Patch("ConfigMap", "winnow-hub/members", `{"data":{"members":"east west north"}}`)
	w.awaitNothingImported()
}

func TestSecondClusterWithOneNameStandsBack(t *testing.T) {
	e, w := begin(t)
	w.Apply(exported("web", "192.0.2.2"))
	w.awaitExport("web", "Ready=True/Exported")
	e.restartWith("--cluster-name=west", "--hub-kubeconfig="+west.hubKubeconfig)
	e.Apply(exported("other", "192.0.2.1"))
	if why := e.awaitExport("other", "Ready=False/Failed"); !strings.Contains(why, "another cluster is publishing under this --cluster-name") {
		t.Errorf("the export says %q", why)
	}
	e.Present("ConfigMap", "winnow-member-west/export.$NS.web")
	if strings.Contains(e.Controller.Log(), "kind=ConfigMap") {
		t.Errorf("it touched the hub:\n%s", e.Controller.Log())
	}
}

func TestBadFlagsStopStartUp(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"--cluster-name takes a DNS label of at most 49": {"--cluster-name=East_1"},
		"--cluster-name needs --hub-kubeconfig":          {"--hub-kubeconfig="},
		"--hub-kubeconfig takes a kubeconfig file":       {"--hub-kubeconfig=" + t.TempDir() + "/missing"},
		"--member-timeout takes a duration of 1s":        {"--member-timeout=0"},
		"a shard does not share Services":                {"--watch-namespaces=a"},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		out, err := east.Command(ctx, harness.Path("bin", "controller"), append([]string{"--cluster-name=east", "--hub-kubeconfig=" + east.hubKubeconfig}, args...)...).CombinedOutput()
		cancel()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s gave %v: %s", args, err, out)
		}
	}
}
