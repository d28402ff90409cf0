package compat_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winnow-dev/winnow/test/harness"
)

func refused(c *harness.Case, err error, want string) {
	c.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		c.Errorf("got %v, want a refusal with %q", err, want)
	}
}

// tenant returns a user who may write policies, edit ConfigMaps and Services, and delete Pods in the test's namespace.
func tenant(c *harness.Case) *harness.User {
	c.Apply(object("rbac.authorization.k8s.io/v1", "Role", "tenant", "", `rules: [
		{apiGroups: [kyverno.io, policies.kyverno.io], resources: ['*'], verbs: ['*']},
		{apiGroups: [''], resources: [configmaps], verbs: [get, list, create, patch]},
		{apiGroups: [''], resources: [services], verbs: [patch]},
		{apiGroups: [''], resources: [pods], verbs: [list, delete]}]`) +
		object("rbac.authorization.k8s.io/v1", "RoleBinding", "tenant", "", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}, subjects: [{kind: User, name: $NS}]"))
	user := harness.NewUser(c.Env.As(c.Namespace))
	c.Eventually(func() error {
		_, err := user.Typed.CoreV1().Pods(c.Namespace).List(c.Context(), metav1.ListOptions{})
		return err
	})
	return user
}

func TestPoliciesAreValidated(t *testing.T) {
	c := start(t)
	for want, manifest := range map[string]string{
		"never fires":               policy(cleanupPolicy, "v2", "schedule: '0 0 30 2 *', "+matching("Pod")),
		"context[0].imageRegistry":  policy(clusterCleanup, "v2beta1", rarely+", "+matching("Pod")+", context: [{name: x, imageRegistry: {reference: r}}]"),
		"cluster-scoped":            policy(cleanupPolicy, "v2", rarely+", "+matching("Node")),
		"kinds[0]":                  policy(cleanupPolicy, "v2", rarely+", "+matching("Nothing")),
		"controller may not":        policy(cleanupPolicy, "v2", rarely+", "+matching("LimitRange")),
		"x509_decode() is not":      policy(cleanupPolicy, "v2", rarely+", "+matching("Pod")+`, conditions: {all: [{key: "{{ x509_decode('a') }}", operator: Equals, value: a}]}`),
		"must be of type bool":      policy(deletingPolicy, "v1", rarely+", "+ownConfigMaps+", conditions: [{name: a, expression: object.data.a}]"),
		"resourceRules: Required v": policy(nsDeleting, "v1beta1", rarely),
	} {
		refused(c, c.TryApply(manifest), want)
	}
}

func TestPoliciesGiveNobodyARight(t *testing.T) {
	c := start(t)
	user := tenant(c)
	apply := func(manifest string) error { return user.Apply(c.Context(), c.Namespace, c.Expand(manifest)) }
	const pods = "matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods]}]}"
	c.Must(apply(policy(cleanupPolicy, "v2", rarely+", "+matching("Pod")) + policy(nsDeleting, "v1", rarely+", "+pods)))
	refused(c, apply(policy(cleanupPolicy, "v2", rarely+", "+matching("ConfigMap"))), "may not delete configmaps")
	refused(c, apply(policy(nsDeleting, "v1", rarely+", "+strings.Replace(pods, "pods", "configmaps", 1))), "may not delete configmaps")
	refused(c, apply(policy(cleanupPolicy, "v2", rarely+", "+matching("Pod")+", context: [{name: s, apiCall: {urlPath: /api/v1/namespaces/$NS/services}}]")), "may not list services")
	refused(c, apply(policy(nsDeleting, "v1", rarely+", "+pods+`, conditions: [{name: a, expression: "resource.Get('v1', 'secrets', 's') != null"}]`)), "may not get secrets")
}

func TestMarksGiveNobodyARight(t *testing.T) {
	c := start(t)
	user := tenant(c)
	const twin = "k8s-ttl-controller.twin.sh/"
	for name, test := range map[string]struct {
		metadata, patch string
		allowed         bool
	}{
		"add-label":      {"", `"labels":{"cleanup.kyverno.io/ttl":"9d"}`, false},
		"add-expiry":     {"", `"annotations":{"janitor/expires":"2099-01-01"}`, false},
		"shorten":        {"annotations: {" + twin + "ttl: 9d}", `"annotations":{"` + twin + `ttl":"8d"}`, false},
		"backdate":       {"annotations: {" + twin + "ttl: 9d}", `"annotations":{"` + twin + `refreshed-at":"2020-01-01T00:00:00Z"}`, false},
		"drop-own-later": {"labels: {cleanup.kyverno.io/ttl: 1d, winnow.dev/ttl: 9d}", `"labels":{"winnow.dev/ttl":null}`, false},
		"drop-later":     {"labels: {cleanup.kyverno.io/ttl: 9d, winnow.dev/ttl: 1d}", `"labels":{"cleanup.kyverno.io/ttl":null}`, false},
		"expose-to-rule": {"annotations: {janitor/ttl: forever}", `"annotations":{"janitor/ttl":null}`, false},
		"expose-label":   {"labels: {cleanup.kyverno.io/ttl: 9d}", `"labels":{"cleanup.kyverno.io/ttl":null}`, false},
		"expose-own":     {"labels: {winnow.dev/ttl: 365d}", `"labels":{"winnow.dev/ttl":null}`, false},
		"expose-twin":    {"annotations: {" + twin + "ttl: 9d}", `"annotations":{"` + twin + `ttl":null}`, false},
		"expose-bad":     {"annotations: {janitor/expires: soon}", `"annotations":{"janitor/expires":null}`, false},
		"override-rule":  {"labels: {winnow.dev/ttl: 9d}", `"annotations":{"janitor/ttl":"1h"}`, false},
		"undeploy":       {"annotations: {winnow.dev/expires-at: '2099-01-02', example.com/deployed: '2099-01-01T00:00:00Z'}", `"annotations":{"example.com/deployed":null}`, false},
		"repair":         {"labels: {cleanup.kyverno.io/ttl: 1M}", `"labels":{"cleanup.kyverno.io/ttl":"9d"}`, false},
		"propagation":    {"labels: {cleanup.kyverno.io/ttl: 9d}", `"annotations":{"cleanup.kyverno.io/propagation-policy":"Foreground"}`, false},
		"extend":         {"annotations: {janitor/ttl: 8d}", `"annotations":{"janitor/ttl":"9d"}`, true},
		"redeploy":       {"annotations: {janitor/ttl: 8d}", `"annotations":{"example.com/deployed":"2099-01-01T00:00:00Z"}`, true},
		"extend-own":     {"labels: {winnow.dev/ttl: 8d}", `"labels":{"winnow.dev/ttl":"9d"}`, true},
		"bad-value":      {"", `"labels":{"cleanup.kyverno.io/ttl":"1y"}`, true},
		"keep":           {"labels: {cleanup.kyverno.io/ttl: 9d}", `"labels":{"winnow.dev/keep":"true"}`, true},
	} {
		c.Apply(configMap(name, test.metadata))
		_, err := user.Typed.CoreV1().ConfigMaps(c.Namespace).Patch(c.Context(), name, types.MergePatchType, []byte(`{"metadata":{`+test.patch+`}}`), metav1.PatchOptions{})
		if test.allowed != (err == nil) || err != nil && !strings.Contains(err.Error(), "may not delete configmaps") {
			t.Errorf("%s: %v", name, err)
		}
	}

	// No rule applies to Services, so anyone may remove their last mark.
	c.Apply(object("v1", "Service", "s", "labels: {cleanup.kyverno.io/ttl: 9d}", "spec: {type: ExternalName, externalName: localhost}"))
	_, err := user.Typed.CoreV1().Services(c.Namespace).Patch(c.Context(), "s", types.MergePatchType, []byte(`{"metadata":{"labels":null}}`), metav1.PatchOptions{})
	c.Must(err)
}

func TestBadMarkOnlyWarns(t *testing.T) {
	c := start(t)
	out, err := env.Kubectl(c.Context(), configMap("a", "labels: {cleanup.kyverno.io/ttl: 1M}"), "create", "-n", c.Namespace, "-f", "-")
	if err != nil || !strings.Contains(out, "Warning:") || !strings.Contains(out, "minutes or months") {
		t.Errorf("got %v: %s", err, out)
	}
}
