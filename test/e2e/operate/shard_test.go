package operate_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/winnow-dev/winnow/test/harness"
)

// shardRights returns the Role that the manual gives, for a namespace.
func shardRights(c *harness.Case) string {
	manual, err := os.ReadFile(harness.Path("docs", "failover.md"))
	c.Must(err)
	_, rest, _ := strings.Cut(string(manual), "```yaml\n")
	role, _, _ := strings.Cut(rest, "```")
	return role
}

// shard runs a controller whose only rights are Roles in its own namespaces. Its Lease is in that of home.
func shard(home *harness.Case, cases ...*harness.Case) *harness.Server {
	account, namespaces := "shard-"+cases[0].Namespace, []string{}
	home.Apply(fmt.Sprintf(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: lease},
 rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lease}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: $NS}]}
`, account))
	for _, c := range cases {
		c.Apply(shardRights(c) + fmt.Sprintf(`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: shard},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: winnow-shard}, subjects: [{kind: ServiceAccount, name: %s, namespace: %s}]}
`, account, home.Namespace))
		namespaces = append(namespaces, c.Namespace)
	}
	config, err := env.ServiceAccount(home.Context(), home.Namespace, account)
	home.Must(err)
	kubeconfig, err := env.WriteKubeconfig(config)
	home.Must(err)
	s, err := env.StartController(home.Context(), "--kubeconfig="+kubeconfig,
		"--watch-namespaces="+strings.Join(namespaces, ","), "--leader-elect-resource-namespace="+home.Namespace)
	home.Must(err)
	home.Cleanup(s.Kill)
	return s
}

func TestShardsWorkWithRolesAlone(t *testing.T) {
	home := start(t)
	a, b, c := env.Case(t), env.Case(t), env.Case(t)
	home.Apply(configMap("outside", `winnow.dev/ttl: "0"`))
	a.Apply(configMap("cluster-policy", "wide: x") + `---
{apiVersion: winnow.dev/v1, kind: ClusterSweepPolicy, metadata: {name: $NS},
 spec: {target: {kinds: [ConfigMap], namespaces: [$NS], selector: {matchLabels: {wide: x}}}, when: {olderThan: "0"}}}`)

	first, second := shard(home, a, b), shard(home, c)
	for _, in := range []*harness.Case{a, b, c} {
		expire(in, "marked")
		addJunk(in, 2)
		in.Apply(policy(""))
		in.AwaitStatus(sweepPolicy, "p", func(s harness.Status) bool { return s.TotalDeleted == 2 && s.Ready.Reason == "Active" })
	}
	home.Present("ConfigMap", "outside")
	a.Present("ConfigMap", "cluster-policy")
	if leases := home.Names(leaseKind, ""); len(leases) != 2 {
		t.Errorf("the Leases are %v, want one for each shard", leases)
	}
	for _, s := range []*harness.Server{first, second} {
		for line := range strings.Lines(s.Log()) {
			// A new RoleBinding takes a moment to reach the authorizer.
			if strings.Contains(line, "level=ERROR") && !strings.Contains(line, "leases") {
				t.Errorf("a shard logged %s", line)
			}
		}
	}
}

func TestControllerWithNoRightToItsLeaseIsNotReady(t *testing.T) {
	c := start(t)
	s, err := env.Launch(t.Context(), "controller", "--watch-namespaces="+c.Namespace, "--leader-elect-resource-namespace="+c.Namespace)
	c.Must(err)
	defer s.Kill()
	awaitLog(c, s.Process, "forbidden")
	if _, err := harness.HTTPGet(t.Context(), s.ProbeURL+"/readyz"); !strings.Contains(fmt.Sprint(err), "has not been read or taken") {
		t.Errorf("/readyz gave %v", err)
	}
}
