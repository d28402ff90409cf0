package sync_test

import (
	"strings"
	"testing"

	"github.com/winnow-dev/winnow/test/harness"
)

func (f *fixture) refused(err error, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), f.Expand(part)) {
			f.Errorf("want a refusal with %q, got %v", part, err)
		}
	}
}

func TestEveryFaultIsRefusedAtOnce(t *testing.T) {
	f := start(t)
	err := f.TryApply(f.at("/a//b").manifest("$NS",
		`target: {kinds: [Node, Nod], namespace: [x]}, key: "1", value: endpoints`, "leaseTTL: 1s, tlsSecretRef: {namespace: a, name: b}"))
	f.refused(err, "spec.target.namespace", "spec.target.kinds[0]", "only a Service has", "did you mean Node?",
		"spec.key", "spec.etcd.prefix", "spec.etcd.leaseTTL", "needs https")
}

func TestAuthorMustBeAbleToReadWhatIsSent(t *testing.T) {
	f := start(t)
	const subject = "{kind: User, name: $NS}"
	f.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [{apiGroups: [winnow.dev], resources: [syncpolicies], verbs: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS}, roleRef: {kind: ClusterRole, name: $NS}, subjects: [` + subject + `]}`)
	author := harness.NewUser(env.As(f.Namespace))
	apply := func(target string) error {
		manifest := f.manifest("$NS", "suspend: true, value: endpoints, target: {"+target+"}", "tlsSecretRef: {namespace: $NS, name: client}")
		return author.Apply(t.Context(), "", f.Expand(strings.Replace(manifest, "http:", "https:", 1)))
	}
	const own = "kinds: [Service], namespaces: [$NS]"
	var err error
	f.Eventually(func() error {
		if err = apply(own); err != nil && !strings.Contains(err.Error(), "admission webhook") {
			return err // the binding has not taken effect
		}
		return nil
	})
	f.refused(err, "list services in namespace $NS", "list endpointslices.discovery.k8s.io in namespace $NS", `get secrets "client" in namespace $NS`)

	f.Apply(role("author", `{apiGroups: ["", discovery.k8s.io], resources: [services, endpointslices], verbs: [list]},
  {apiGroups: [""], resources: [secrets], resourceNames: [client], verbs: [get]}`, subject))
	f.Eventually(func() error { return apply(own) })
	f.cleanUp("$NS")
	f.refused(apply("kinds: [Service]"), "list services cluster-wide")
	f.refused(apply("kinds: [Later.example.com], namespaces: [$NS]"), "list *.example.com in namespace $NS")
}
