package admission_test

import (
	"fmt"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winnow-dev/winnow/internal/admit"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/test/harness"
)

const (
	always = "labels: {winnow.dev/protect: always}"
	inUse  = "labels: {winnow.dev/protect: in-use}"
	crd    = "CustomResourceDefinition"
)

// letWebhookList grants the webhook a kind in the way that the docs describe.
func letWebhookList(c *harness.Case, group, resource string) {
	c.Helper()
	c.Apply(object("rbac.authorization.k8s.io/v1", "ClusterRole", "$NS-guard", "labels: {winnow.dev/aggregate-to-webhook: 'true'}", "rules: ["+may("list", group, resource)+"]"))
	awaitRight(c, admit.ServiceAccount(harness.Namespace, "winnow-webhook"), kube.Access{Verb: "list", Group: group, Resource: resource})
}

func awaitRemoved(c *harness.Case, kind, key string) {
	c.Helper()
	c.Eventually(func() error {
		if o := c.Get(kind, key); o != nil {
			return fmt.Errorf("%s %s is still there: %v", kind, key, o.Object["status"])
		}
		return nil
	})
}

func TestProtectAlways(t *testing.T) {
	c := start(t)
	root := admin(c)
	c.Apply(configMap("vital", always) + object("v1", "Secret", "s", always, "stringData: {password: hunter2}") + object("rbac.authorization.k8s.io/v1", "ClusterRole", "$NS", always))
	root.delete("ConfigMap", "vital").refused(`"vital"`, "winnow.dev/protect=always", "remove that label")
	root.delete("ConfigMap", "vital", metav1.DryRunAll).refused()
	root.delete("Secret", "s").refused().hides("hunter2", "aHVudGVyMg")
	root.delete("ClusterRole", "$NS").refused()

	for _, who := range []*actor{root, user(c, may("deletecollection", "", "configmaps"))} {
		api, _ := who.api("ConfigMap", "")
		who.outcome("deletecollection", api.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{})).refused(`"vital"`)
	}
	c.Present("ConfigMap", "vital")

	root.patch("ConfigMap", "vital", marks("protect")).allowed()
	root.delete("ConfigMap", "vital").allowed()
}

func TestProtectedNamespacesAreExempt(t *testing.T) {
	c := start(t)
	root := admin(c)
	for _, namespace := range []string{"kube-system", harness.Namespace} {
		root.apply(configMap("$NS", "namespace: "+namespace+", "+markedAs("protect=always", "ttl=1M"))).allowed()
		root.patch("ConfigMap", namespace+"/$NS", marks("ttl=2M")).allowed()
		root.delete("ConfigMap", namespace+"/$NS").allowed()
	}
}

func TestDrainIsNotHeldUp(t *testing.T) {
	c := start(t)
	c.Apply(pod("p", always, "nodeName: node"))
	admin(c).delete("Pod", "p").refused()
	c.Must(env.Client.PolicyV1().Evictions(c.Namespace).Evict(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: "p", Namespace: c.Namespace}}))
	// This is the delete with which the kubelet ends a terminating Pod.
	c.Delete("Pod", "p")
	awaitRemoved(c, "Pod", "p")
}

func TestNamespaceThatHoldsAProtectedObject(t *testing.T) {
	c := start(t)
	root, stranger := admin(c), user(c, may("delete", "", "namespaces"))
	c.Apply(configMap("vital", always) + configMap("plain", "") + object("v1", "Secret", "unseen", always) + object("v1", "Endpoints", "copied", always))
	root.delete("Namespace", "$NS").refused("holds ConfigMap $NS/vital")
	stranger.delete("Namespace", "$NS").refused("holds some ConfigMap").hides("vital")
	c.Present("Namespace", "$NS")
	c.Present("ConfigMap", "vital", "plain")

	root.patch("ConfigMap", "vital", marks("protect")).allowed()
	root.delete("Namespace", "$NS").allowed().warns("did not look", "Secret").hides("ConfigMap")
	// The teardown takes the protected Secret that the webhook could not see.
	awaitRemoved(c, "Namespace", "$NS")
}

func TestWebhookCanListEveryBuiltInKindButSecrets(t *testing.T) {
	c := start(t)
	catalog, err := c.Admin.Discover(t.Context())
	c.Must(err)
	webhook := admit.ServiceAccount(harness.Namespace, "winnow-webhook")
	allowed := admit.SubjectAccessReviews(env.Client.AuthorizationV1().SubjectAccessReviews())
	for _, res := range catalog.Preferred() {
		if !res.Namespaced || !kube.BuiltIn(res.Group) || !res.Supports("list", "delete") || res.Kind == "Event" || res.Kind == "Endpoints" {
			continue
		}
		for verb, want := range map[string]bool{"list": res.Kind != "Secret", "delete": false, "patch": false} {
			got, err := allowed(t.Context(), webhook, res.Access(verb, c.Namespace))
			c.Must(err)
			if got != want {
				t.Errorf("the webhook may %s: %t", res.Access(verb, c.Namespace), got)
			}
		}
	}
	if ok, err := allowed(t.Context(), webhook, kube.Access{Verb: "list", Resource: "secrets", Namespace: harness.Namespace}); ok || err != nil {
		t.Errorf("the webhook may read the backups: %t, %v", ok, err)
	}
}

func TestCRDThatHoldsAProtectedObject(t *testing.T) {
	c := start(t)
	root, stranger := admin(c), user(c)
	stranger.grantEverywhere(may("delete", "apiextensions.k8s.io", "customresourcedefinitions"))
	group := addKind(c, "Widget", "widgets")
	c.Apply(object(group+"/v1", "Widget", "vital", always))
	const name = "widgets.$NS.example"
	root.delete(crd, name, metav1.DryRunAll).allowed().warns("cannot list: Widget.$NS.example")
	root.patch(crd, name, marks("protect=in-use")).allowed()
	root.delete(crd, name).refused("cannot tell whether it is in use")

	letWebhookList(c, group, "widgets")
	root.delete(crd, name).refused("in-use, and it holds Widget.$NS.example $NS/vital")
	root.patch(crd, name, marks("protect")).allowed()
	root.delete(crd, name).refused("holds Widget.$NS.example $NS/vital, which is labelled")
	stranger.delete(crd, name).refused("holds some Widget").hides("vital")
	root.delete("Namespace", "$NS").refused("holds Widget")

	root.patch("Widget."+group, "vital", marks("protect")).allowed()
	root.delete(crd, name, metav1.DryRunAll).allowed().quiet()
}

func TestProtectInUseNamesTheReferrers(t *testing.T) {
	c := start(t)
	root := admin(c)
	c.Apply(configMap("config", inUse) + object("v1", "Secret", "key", inUse) + object("v1", "ServiceAccount", "robot", inUse) +
		object("v1", "PersistentVolumeClaim", "data", inUse, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"))
	const uses = "serviceAccountName: robot, volumes: [{name: a, configMap: {name: config}}, {name: b, secret: {secretName: key}}, {name: c, persistentVolumeClaim: {claimName: data}}]"
	// The API server's own cache must have seen the ServiceAccount.
	c.Eventually(func() error { return c.TryApply(pod("one", "", uses) + pod("two", "", uses)) })
	used := map[string]string{"ConfigMap": "config", "Secret": "key", "ServiceAccount": "robot", "PersistentVolumeClaim": "data"}
	for kind, name := range used {
		root.delete(kind, name).refused("protect=in-use", "Pod $NS/one", "Pod $NS/two")
	}
	c.Delete("Pod", "one")
	c.Delete("Pod", "two")
	root.delete("ServiceAccount", "robot", metav1.DryRunAll).warns("token Secrets")
	for kind, name := range used {
		root.delete(kind, name).allowed()
	}
}

func TestProtectInUseHidesReferrersElsewhere(t *testing.T) {
	c := start(t)
	c.AddNamespace(c.Namespace+"-other", nil)
	c.Apply(object("v1", "ServiceAccount", "robot", inUse) + object("rbac.authorization.k8s.io/v1", "ClusterRole", "$NS", inUse) +
		object("rbac.authorization.k8s.io/v1", "RoleBinding", "private", "namespace: $NS-other",
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}, subjects: [{kind: ServiceAccount, namespace: $NS, name: robot}]"))
	tenant := user(c, may("delete", "", "serviceaccounts"))
	tenant.grantEverywhere(may("delete", "rbac.authorization.k8s.io", "clusterroles", c.Namespace))
	tenant.delete("ServiceAccount", "robot").refused("some RoleBinding outside the namespace").hides("private", "$NS-other")
	tenant.delete("ClusterRole", "$NS").refused("objects that you may not list").hides("private", "$NS-other")
	admin(c).delete("ClusterRole", "$NS").refused("RoleBinding $NS-other/private")
}

func TestProtectInUseLetsAnOwnerTakeItsDependent(t *testing.T) {
	c := start(t)
	c.Apply(configMap("owner", ""))
	c.Apply(configMap("dependent", fmt.Sprintf("%s, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s}]", inUse, c.Get("ConfigMap", "owner").GetUID())))
	c.Delete("ConfigMap", "owner")
	awaitRemoved(c, "ConfigMap", "dependent")
}

func TestProtectInUseOnWhatIsNotEmpty(t *testing.T) {
	c := start(t)
	root := admin(c)
	root.patch("Namespace", "$NS", marks("protect=in-use")).allowed()
	c.Apply(configMap("kube-root-ca.crt", "") + workload("Deployment", "web", inUse, 2) + pod("unknown", inUse, "") +
		object("v1", "Service", "web", inUse, "spec: {clusterIP: None}") +
		object("discovery.k8s.io/v1", "EndpointSlice", "web", "labels: {kubernetes.io/service-name: web}", "addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}]") +
		object("batch/v1", "CronJob", "nightly", inUse, "status: {active: [{name: job}]}",
			"spec: {schedule: '@daily', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}}"))

	root.delete("Deployment", "web").refused("spec.replicas is 2")
	root.patch("Deployment", "web", `{"spec":{"replicas":0}}`, "scale").allowed()
	root.delete("Deployment", "web").allowed()

	root.delete("CronJob", "nightly").refused("1 of its Jobs")
	root.patch("CronJob", "nightly", `{"status":{"active":null}}`, "status").allowed()
	root.delete("CronJob", "nightly").allowed()

	root.delete("Service", "web").refused("it has endpoints (1)")
	c.Delete("EndpointSlice", "web")
	root.delete("Service", "web").allowed()

	root.delete("Pod", "unknown").refused("what uses a Pod is not known")
	root.patch("Pod", "unknown", marks("protect")).allowed()

	root.delete("Namespace", "$NS").refused("it holds Pod $NS/unknown")
	c.Delete("Pod", "unknown")
	root.delete("Namespace", "$NS").allowed().warns("counts as empty", "Secret")
}
