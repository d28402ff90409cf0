package multicluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The tests here replace controllers or cut the link, so they run one at a time.

const (
	impatient = "--member-timeout=3s"

	fromEast = "east 192.0.2.1 http:8080"
	fromWest = "west 192.0.2.2 http:8080"
)

func shareFromBoth(e, w side) {
	e.Helper()
	e.Apply(exported("web", "192.0.2.1"))
	w.Apply(exported("web", "192.0.2.2"))
	for _, s := range []side{e, w} {
		s.awaitEndpoints("web", fromEast, fromWest)
		s.awaitImport("web", "Ready", "east", "west")
	}
}

func TestSilentMemberLosesItsEndpointsAndRemovesNothingItself(t *testing.T) {
	e, w := begin(t)
	e.restartWith(impatient)
	w.restartWith(impatient)
	defer westLink.set(open)
	shareFromBoth(e, w)
	ips := e.awaitImport("web", "Ready", "east", "west").Spec.IPs

	// In a partition west's watches stay open and say nothing, so east looks
	// silent to it. Its heartbeat takes longer to fail than east is given.
	e.awaitMetric(1, "member_up", `member="west"`)
	w.awaitMetric(1, "member_up", `member="east"`)
	w.awaitEndpoints("web", fromEast, fromWest)
	westLink.set(stalled)
	held := fmt.Sprint(w.imported())
	e.awaitEndpoints("web", fromEast)
	e.awaitMetric(0, "member_up", `member="west"`)
	w.awaitMetric(0, "hub_up")
	w.equal("what is imported in a partition", w.imported(), held)

	westLink.set(cut)
	w.restartWith(impatient)
	w.Apply(backend("web", "192.0.2.3"))
	w.awaitExport("web", "Valid=True/Valid", "Ready=False/Pending")

	// A reader that restarts does not believe an old heartbeat, however patient it is.
	e.restartWith()
	e.Apply(backend("web", "192.0.2.4"))
	e.awaitEndpoints("web", "east 192.0.2.4 http:8080")
	found := e.awaitImport("web", "Ready", "east", "west")
	e.equal("the import", []any{found.Annotations["winnow.dev/silent-clusters"], found.Spec.IPs}, fmt.Sprint([]any{"west", ips}))
	w.equal("what is imported after a restart with no hub", w.imported(), held)

	westLink.set(open)
	e.awaitEndpoints("web", "east 192.0.2.4 http:8080", "west 192.0.2.3 http:8080")
	w.awaitExport("web", "Ready=True/Exported")
	w.awaitEndpoints("web", "east 192.0.2.4 http:8080", "west 192.0.2.3 http:8080")
}

// The hub may have been down for everyone, so the others get time to return too.
func TestTimeWithoutTheHubDoesNotCountAsSilence(t *testing.T) {
	const timeout = 3 * time.Second
	e, w := begin(t)
	w.restartWith("--member-timeout=" + timeout.String())
	defer westLink.set(open)
	e.northExports("web", "1", record("192.0.2.9"))

	// On a slow machine north can run out of time before the link stalls.
	for attempt := 1; ; attempt++ {
		w.awaitMetric(1, "hub_up")
		e.Patch("ConfigMap", "winnow-member-north/heartbeat", fmt.Sprintf(`{"data":{"renewed":"%s"}}`, time.Now()))
		w.awaitMetric(1, "member_up", `member="north"`)
		w.awaitEndpoints("web", "north 192.0.2.9 http:8080")
		westLink.set(stalled)
		w.awaitMetric(0, "hub_up")
		if len(w.endpoints("web")) > 0 {
			break
		}
		if westLink.set(open); attempt == 3 {
			t.Fatal("north's endpoints go while the hub is out of reach")
		}
	}
	restored := time.Now()
	westLink.set(open)
	w.awaitEndpoints("web")
	if waited := time.Since(restored); waited < timeout {
		t.Errorf("north was given only %s", waited)
	}
}

func TestWhatWasUnexportedDuringDowntimeGoesAfterIt(t *testing.T) {
	e, w := begin(t)
	e.Apply(exported("a", "192.0.2.1") + exported("stays", "192.0.2.1"))
	w.Apply(exported("b", "192.0.2.2"))
	w.awaitImport("a", "Ready", "east")
	stays := w.derived(w.awaitImport("stays", "Ready", "east"))
	e.awaitImport("b", "Ready", "west")
	w.awaitImport("b", "Ready", "west")

	w.Controller.Kill()
	e.Delete(serviceExport, "a")
	w.Delete(serviceExport, "b")
	e.AwaitGone(serviceImport, "a")
	w.restartWith("-v=2")
	w.AwaitGone(serviceImport, "a", "b")
	e.AwaitGone(serviceImport, "b")

	// Once this has arrived, anything else that the restart was to write has been written.
	e.Apply(backend("stays", "192.0.2.5"))
	w.awaitEndpoints("stays", "east 192.0.2.5 http:8080")
	w.equal("the version of the derived Service", w.Get("Service", stays.Name).GetResourceVersion(), stays.ResourceVersion)
	for line := range strings.Lines(w.Controller.Log()) {
		if strings.Contains(line, "Wrote") && strings.Contains(line, w.Namespace+"/") && !strings.Contains(line, "/stays.east.") {
			t.Errorf("a needless write: %s", line)
		}
	}
}

func TestMemberThatCannotBeReadKeepsItsEndpoints(t *testing.T) {
	for name, fault := range map[string]func(e side) (mend func()){
		"forbidden": func(e side) func() {
			rules := func(verbs string) {
				e.Patch("Role.rbac.authorization.k8s.io", "winnow-member-north/read", `{"rules":[{"apiGroups":[""],"resources":["configmaps"],"verbs":[`+verbs+`]}]}`)
			}
			rules(`"get"`)
			e.Eventually(func() error {
				if _, err := hub.Kubectl(e.Context(), "", "auth", "can-i", "list", "configmaps", "-n", "winnow-member-north", "--as=system:serviceaccount:winnow-hub:member-west"); err == nil {
					return fmt.Errorf("west may still list")
				}
				return nil
			})
			return func() { rules(`"get","list","watch"`) }
		},
		"wiped": func(e side) func() {
			e.Delete("ConfigMap", "winnow-member-north/heartbeat")
			e.Delete("ConfigMap", "winnow-member-north/export.$NS.web")
			e.Delete("ConfigMap", "winnow-member-north/export.$NS.alone")
			return func() { e.Must(put(e.Context(), north, "winnow-member-north", "heartbeat", "1", "")) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			const fromNorth = "north 192.0.2.9 http:8080"
			e, w := begin(t)
			e.Apply(exported("web", "192.0.2.1"))
			e.northExports("web", "1", record("192.0.2.9"))
			e.northExports("alone", "1", record("192.0.2.9"))
			w.awaitImport("web", "Ready", "east", "north")
			w.awaitImport("alone", "Ready", "north")

			defer fault(e)()
			w.restartWith()
			e.Apply(backend("web", "192.0.2.2") + exported("new", "192.0.2.1"))
			w.awaitEndpoints("new", fromEast)
			w.awaitEndpoints("web", "east 192.0.2.2 http:8080", fromNorth)
			w.equal("the endpoints", w.endpoints("alone"), "["+fromNorth+"]")
			w.Present(serviceImport, "alone")
		})
	}
}

func TestEmptiedHubNamespaceIsNotAnUnexport(t *testing.T) {
	e, w := begin(t)
	w.Apply(exported("web", "192.0.2.2") + exported("blocked", "192.0.2.2"))
	for _, s := range []side{e, w} {
		for _, name := range []string{"web", "blocked"} {
			s.awaitEndpoints(name, fromWest)
			s.awaitImport(name, "Ready", "west")
		}
	}
	inEast, inWest := fmt.Sprint(e.imported()), fmt.Sprint(w.imported())
	e.Eventually(func() error {
		beat, err := hub.Client.CoreV1().ConfigMaps("winnow-member-west").Get(t.Context(), "heartbeat", metav1.GetOptions{})
		if err == nil && !strings.Contains(beat.Data["exports"], e.Expand("$NS/blocked $NS/web")) {
			err = fmt.Errorf("the heartbeat lists %q", beat.Data["exports"])
		}
		return err
	})

	// The records go while the heartbeat stands, as they do when deleted in name order.
	w.Controller.Kill()
	const blocked = "winnow-member-west/export.$NS.blocked"
	e.Delete("ConfigMap", blocked)
	e.Delete("ConfigMap", "winnow-member-west/export.$NS.web")
	e.Apply(exported("marker", "192.0.2.1"))
	e.awaitImport("marker", "Ready", "east")
	e.Delete(serviceExport, "marker")
	e.AwaitGone(serviceImport, "marker")
	e.equal("what is imported without records", e.imported(), inEast)

	// The next heartbeat is a first one, and one record cannot be published again.
	e.Delete("ConfigMap", "winnow-member-west/heartbeat")
	e.Must(e.Admin.Apply(t.Context(), "winnow-member-west", e.Expand("{apiVersion: v1, kind: ConfigMap, metadata: {name: export.$NS.blocked}}")))
	w.restartWith()
	w.awaitExport("blocked", "Ready=False/Failed")
	for _, address := range []string{"192.0.2.3", "192.0.2.4"} {
		w.Apply(backend("web", address))
		e.awaitEndpoints("web", "west "+address+" http:8080")
		w.awaitEndpoints("web", "west "+address+" http:8080")
	}
	e.equal("what is imported with a record missing", e.imported(), inEast)
	w.equal("what is imported with a record missing", w.imported(), inWest)

	w.Delete(serviceExport, "blocked")
	e.AwaitGone(serviceImport, "blocked")
	e.Delete("ConfigMap", blocked)
}

func TestDryRunWritesNothing(t *testing.T) {
	e, w := begin(t)
	e.Apply(exported("old", "192.0.2.1"))
	w.awaitImport("old", "Ready", "east")
	before := fmt.Sprint(w.imported())

	w.restartWith("--dry-run")
	e.Delete(serviceExport, "old")
	e.Apply(exported("new", "192.0.2.1"))
	w.Apply(exported("mine", "192.0.2.2"))
	w.awaitLog("Would remove", "ServiceImport", "$NS/old")
	w.awaitLog("Would write", "EndpointSlice", "$NS/new.east.")
	if why := w.awaitExport("mine", "Ready=False/Pending"); !strings.Contains(why, "--dry-run") {
		t.Errorf("the export says %q", why)
	}
	w.equal("what is imported", w.imported(), before)
	if e.Get("ConfigMap", "winnow-member-west/export.$NS.mine") != nil {
		t.Error("the export was published")
	}
}
