package chart_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winnow-dev/winnow/test/harness"
)

const (
	controller = "system:serviceaccount:" + harness.Namespace + ":winnow-controller"
	webhook    = "system:serviceaccount:" + harness.Namespace + ":winnow-webhook"
)

// awaitRights waits until a user has exactly the rights marked true. Each is
// "verb resource[.group][/subresource] [namespace[/name]]".
func awaitRights(c *harness.Case, user string, rights map[string]bool) {
	c.Helper()
	c.Eventually(func() error {
		for right, want := range rights {
			words := append(strings.Fields(c.Expand(right)), "")
			a := &authorizationv1.ResourceAttributes{Verb: words[0]}
			a.Resource, a.Subresource, _ = strings.Cut(words[1], "/")
			a.Resource, a.Group, _ = strings.Cut(a.Resource, ".")
			a.Namespace, a.Name, _ = strings.Cut(words[2], "/")
			review, err := c.Env.Client.AuthorizationV1().SubjectAccessReviews().Create(c.Context(), &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: a},
			}, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			if review.Status.Allowed != want {
				return fmt.Errorf("%s may %s: %t, want %t", user, right, !want, want)
			}
		}
		return nil
	})
}

func TestDefaultRights(t *testing.T) {
	c := start(t)
	const configurations = "validatingwebhookconfigurations.admissionregistration.k8s.io"
	rights := map[string]bool{
		"list secrets $NS": false, "get secrets kube-system": false, "delete secrets $NS": false,
		"delete persistentvolumeclaims $NS": false, "delete daemonsets.apps $NS": false,
		"delete namespaces": false, "delete nodes": false, "delete customresourcedefinitions.apiextensions.k8s.io": false,
		"create pods $NS": false, "create pods/exec $NS": false, "deletecollection pods $NS": false, "impersonate users": false,
		"create rolebindings.rbac.authorization.k8s.io $NS": false, "update leases.coordination.k8s.io kube-system": false,
		"patch sweeppolicies.winnow.dev $NS": false, "patch sweeppolicies.winnow.dev/status $NS": true,
		"patch " + configurations + " /winnow": true, "patch " + configurations + " /other": false, "create " + configurations: false,
	}
	for _, resource := range strings.Fields("pods jobs.batch cronjobs.batch replicasets.apps deployments.apps statefulsets.apps services ingresses.networking.k8s.io configmaps") {
		rights["delete "+resource] = true
	}
	awaitRights(c, controller, rights)
	awaitRights(c, webhook, map[string]bool{
		"watch secrets winnow-system/winnow-tls": true, "update secrets winnow-system/winnow-tls": false,
		"list secrets winnow-system": false, "list secrets $NS": false,
		"delete pods $NS": false, "patch configmaps $NS": false, "patch " + configurations + " /winnow": false,
	})
}

func TestUserRolesCoverPolicies(t *testing.T) {
	c := start(t)
	for role, writes := range map[string]bool{"admin": true, "edit": true, "view": false} {
		user := c.Namespace + "-" + role
		kubectl(c, "", "create", "rolebinding", role, "--namespace", c.Namespace, "--clusterrole", role, "--user", user)
		awaitRights(c, user, map[string]bool{
			"list sweeppolicies.winnow.dev $NS": true, "create sweeppolicies.winnow.dev $NS": writes, "delete sweeppolicies.winnow.dev $NS": writes,
			"patch sweeppolicies.winnow.dev/status $NS": false, "list sweeppolicies.winnow.dev default": false, "create clustersweeppolicies.winnow.dev": false,
		})
	}
	// Bound cluster-wide, edit still writes no cluster-scoped policy.
	kubectl(c, "", "create", "clusterrolebinding", c.Namespace, "--clusterrole", "edit", "--user", c.Namespace)
	awaitRights(c, c.Namespace, map[string]bool{"list clustersweeppolicies.winnow.dev": true, "create clustersweeppolicies.winnow.dev": false})
}

func TestLabelledClusterRoleAddsAKind(t *testing.T) {
	c := start(t)
	c.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $NS, labels: {winnow.dev/aggregate-to-controller: "true"}}
rules: [{apiGroups: [""], resources: [limitranges], verbs: [get, list, watch, delete]}]
---
{apiVersion: v1, kind: LimitRange, metadata: {name: old, labels: {winnow.dev/ttl: 1s}}}`)
	c.AwaitGone("LimitRange", "old")
}

func TestShardsWorkWithRolesAlone(t *testing.T) {
	c := startOwn(t, harness.Options{})
	c.Env.Controller.Stop()
	for _, namespace := range []string{"east", "west"} {
		c.AddNamespace(namespace, nil)
	}
	c.Must(c.Env.Install(t.Context(), `controller: {watchNamespaces: [east], shards: [{name: west, namespaces: [west]}]}`))
	awaitRights(c, controller, map[string]bool{
		"delete configmaps east": true, "delete configmaps west": true, "get namespaces west/west": true,
		"list configmaps $NS": false, "list pods": false, "list namespaces": false, "list clustersweeppolicies.winnow.dev": false,
		"list syncpolicies.winnow.dev": false,
	})
	for _, namespace := range []string{"east", "west", c.Namespace} {
		c.Apply(configMap("old", "namespace: "+namespace+", labels: {winnow.dev/ttl: 1s}"))
	}

	// Only the main controller repairs the certificate.
	c.Patch("Secret", harness.Namespace+"/winnow-tls", `{"data":null}`)
	hasCertificate := func() bool { return c.Get("Secret", harness.Namespace+"/winnow-tls").Object["data"] != nil }
	startShard(c, "west")
	c.AwaitGone("ConfigMap", "west/old")
	c.Present("ConfigMap", "east/old")
	if hasCertificate() {
		t.Error("an extra shard issued a certificate")
	}

	_, err := c.Env.StartController(t.Context())
	c.Must(err)
	c.AwaitGone("ConfigMap", "east/old")
	c.Present("ConfigMap", "old")
	c.Eventually(func() error {
		if !hasCertificate() {
			return errors.New("the main shard has not issued a certificate")
		}
		return nil
	})
}

// startShard runs the controller as the Deployment of an extra shard would.
func startShard(c *harness.Case, name string) {
	c.Helper()
	deployment, err := c.Env.Client.AppsV1().Deployments(harness.Namespace).Get(c.Context(), "winnow-controller-"+name, metav1.GetOptions{})
	c.Must(err)
	pod := deployment.Spec.Template.Spec
	config, err := c.Env.ServiceAccount(c.Context(), harness.Namespace, pod.ServiceAccountName)
	c.Must(err)
	kubeconfig, err := c.Env.WriteKubeconfig(config)
	c.Must(err)
	p, err := harness.StartProcess(c.Env.Dir, harness.Path("bin", "controller"), nil,
		append(pod.Containers[0].Args, "--kubeconfig="+kubeconfig, "--metrics-bind-address=0", "--health-probe-bind-address=0")...)
	c.Must(err)
	c.Cleanup(p.Kill)
}
