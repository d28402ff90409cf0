package admission_test

import (
	"fmt"
	"testing"

	"github.com/winnow-dev/winnow/test/harness"
)

// child is a kind whose marks can be copied, and one way to make them count as that.
type child struct {
	kind, resource string
	// copied is metadata, as JSON without its braces.
	copied string
	// controller is the ServiceAccount that manages such objects.
	controller string
}

func children() []child {
	owner := func(kind string) string {
		// The garbage collector cannot look this owner up, so it leaves the object alone.
		return fmt.Sprintf(`"ownerReferences": [{"apiVersion": "tests.example/v1", "kind": %q, "name": "x", "uid": "1"}]`, kind)
	}
	return []child{
		{"ReplicaSet", "replicasets", owner("Deployment"), "deployment-controller"},
		{"ReplicaSet", "replicasets", `"annotations": {"deployment.kubernetes.io/revision": "1"}`, "deployment-controller"},
		{"ControllerRevision", "controllerrevisions", owner("StatefulSet"), "statefulset-controller"},
		{"ControllerRevision", "controllerrevisions", owner("DaemonSet"), "daemon-set-controller"},
		{"ControllerRevision", "controllerrevisions", `"labels": {"controller-revision-hash": "1"}`, "daemon-set-controller"},
		{"ControllerRevision", "controllerrevisions", `"labels": {"controller.kubernetes.io/hash": "1"}`, "statefulset-controller"},
	}
}

func (k child) adoption() string { return `{"metadata": {` + k.copied + `}}` }

func (k child) create(c *harness.Case, name, mark string) {
	c.Helper()
	if k.kind == "ReplicaSet" {
		c.Apply(workload(k.kind, name, markedAs(mark), 0))
	} else {
		c.Apply(object("apps/v1", k.kind, name, markedAs(mark), "revision: 1, data: {}"))
	}
}

// eachShield calls check with a new object of each kind of child that is kept
// or protected, and the patch that ends that.
func eachShield(c *harness.Case, check func(k child, name, removal string)) {
	for i, k := range children() {
		for j, mark := range [][2]string{{"protect=always", "protect"}, {"@keep=true", "@keep=false"}, {"ttl=never", "ttl"}} {
			name := fmt.Sprint("child-", i, "-", j)
			k.create(c, name, mark[0])
			check(k, name, marks(mark[1]))
		}
	}
}

func TestCopiedMarksAreNoWayAroundKeepAndProtect(t *testing.T) {
	c := start(t)
	const resources = "replicasets,controllerrevisions"
	editor, owner := user(c, may("patch", "apps", resources)), user(c, may("patch,delete", "apps", resources))
	eachShield(c, func(k child, name, removal string) {
		editor.patch(k.kind, name, k.adoption()).refused("may not delete "+k.resource, "count as copied")
		owner.patch(k.kind, name, k.adoption()).allowed()
		editor.patch(k.kind, name, `{"metadata":{"labels":{"other":"x"}}}`).allowed()
		editor.patch(k.kind, name, removal).refused("may not delete " + k.resource)
		owner.patch(k.kind, name, removal).allowed()
	})

	// Adding keep does not carry the rest of a patch through, and an object with neither mark is free.
	set := children()[1]
	set.create(c, "protected", "protect=always")
	editor.patch(set.kind, "protected", `{"metadata":{"labels":{"winnow.dev/keep":"true"},`+set.copied+`}}`).refused("count as copied")
	set.create(c, "free", "ttl=7d")
	editor.patch(set.kind, "free", set.adoption()).allowed()

	c.Apply(object("discovery.k8s.io/v1", "EndpointSlice", "slice", always, "addressType: IPv4"))
	user(c, may("patch", "discovery.k8s.io", "endpointslices")).patch("EndpointSlice", "slice",
		`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Service","name":"x","uid":"1"}]}}`).refused("count as copied")
}

// It stops the webhook, so it does not run in parallel.
func TestControllersAdoptAndRelabelWithTheWebhookDown(t *testing.T) {
	c := env.Case(t)
	editor := user(c, may("patch", "apps", "replicasets,controllerrevisions"))
	env.Webhook.Kill()
	defer func() {
		var err error
		env.Webhook, err = env.StartWebhook(t.Context())
		c.Must(err)
	}()
	controllers := map[string]*actor{}
	for _, k := range children() {
		controllers[k.controller] = newActor(c, k.controller, env.As("system:serviceaccount:kube-system:"+k.controller))
	}
	eachShield(c, func(k child, name, removal string) {
		for _, patch := range []string{k.adoption(), removal} {
			editor.patch(k.kind, name, patch).waits()
			controllers[k.controller].patch(k.kind, name, patch).allowed()
		}
	})
}
