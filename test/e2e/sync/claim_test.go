package sync_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
)

func TestPrefixDoesNotOwnItsNeighbour(t *testing.T) {
	f := start(t)
	neighbour := f.at("/$NS/prod-2/")
	neighbour.put("theirs", "x")
	f.configMaps("a", "1")
	f.at("/$NS/prod").policy("$NS", byName, "")
	f.awaitKeys(keys{"a": `"1"`})
	f.run("sweep")
	neighbour.hasKeys(keys{"theirs": "x"})
}

func TestPrefixWithOthersKeysIsRefused(t *testing.T) {
	f := start(t)
	f.put("theirs", "x")
	f.configMaps("a", "1")
	f.policy("$NS", byName, "")
	f.awaitReason("$NS", "Conflict", "holds 1 keys that are not this policy's")
	f.hasKeys(keys{"theirs": "x"})
	f.remove("theirs")
	f.awaitKeys(keys{"a": `"1"`})
}

func TestOverlappingClaimsAreRefused(t *testing.T) {
	f := start(t)
	f.configMaps("a", "1")
	f.policy("$NS", byName, "")
	f.awaitKeys(keys{"a": `"1"`})
	for name, prefix := range map[string]string{"$NS-same": f.prefix, "$NS-inner": f.prefix + "x/y/", "$NS-outer": "/$NS/"} {
		f.at(prefix).policy(name, byName, "")
		f.awaitReason(name, "Conflict", f.prefix+` is claimed by SyncPolicy "$NS" of this cluster`)
	}
	f.hasKeys(keys{"a": `"1"`})
	if s := f.awaitReason("$NS", "Active"); s.LastInterruption != nil {
		t.Errorf("the owner was disturbed: %+v", s.LastInterruption)
	}
}

func TestLostClaimStopsWrites(t *testing.T) {
	for name, c := range map[string]struct{ key, record, want string }{
		"another cluster": {ownerKey, `{"version":1,"cluster":"elsewhere","policy":"$NS"}`, "of cluster elsewhere"},
		"a newer format":  {ownerKey, `{"version":2}`, "cannot read"},
		"a claim inside":  {"x/" + ownerKey, `{"version":1,"cluster":"elsewhere","policy":"inner"}`, `"inner"`},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.configMaps("a", "1")
			f.policy("$NS", byName, "")
			f.awaitKeys(keys{"a": `"1"`})
			f.put(c.key, f.Expand(c.record))
			f.put("x/theirs", "x")
			f.awaitReason("$NS", "Conflict", c.want)
			f.configMaps("a", "2")
			f.awaitStatus("$NS", func(s status) bool { return s.Pending == 1 })
			if a := f.stored("a"); string(a.Value) != `"1"` || f.stored("x/theirs") == nil || string(f.stored(c.key).Value) != f.Expand(c.record) {
				t.Error("the policy wrote without its claim")
			}
		})
	}
}

func TestPolicyMadeAgainResumesItsKeys(t *testing.T) {
	f := start(t)
	f.configMaps("a", "1", "b", "2")
	f.policy("$NS", byName, "")
	f.awaitKeys(keys{"a": `"1"`, "b": `"2"`})
	f.awaitRemoved()
	f.Delete("ConfigMap", "b")
	f.hasKeys(keys{"a": `"1"`, "b": `"2"`})

	f.policy("$NS", byName, "")
	f.awaitKeys(keys{"a": `"1"`})
	if a := f.stored("a"); a.Version != 1 {
		t.Errorf("the key was written %d times", a.Version)
	}

	// The way that the docs give to hand a prefix to a policy of another name.
	f.awaitRemoved()
	f.put(ownerKey, f.Expand(`{"version":1,"cluster":"`+string(f.Get("Namespace", "kube-system").GetUID())+`","policy":"$NS-heir"}`))
	f.policy("$NS-heir", strings.Replace(byName, "object.data.v", "'2'", 1), "")
	f.awaitKeys(keys{"a": "2"})
}

func TestPolicyHeldByAFinalizerStops(t *testing.T) {
	f := start(t)
	f.policy("$NS", byName, "")
	f.awaitReason("$NS", "Active")
	f.Patch(syncPolicy, "$NS", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	f.awaitRemoved()
	f.Patch(syncPolicy, "$NS", `{"metadata":{"finalizers":null}}`)
}

func TestUserLimitedToThePrefix(t *testing.T) {
	f := start(t)
	f.ownStore(true)
	certs, err := cert.ParseCertsPEM(f.store.Cert)
	f.Must(err)
	ctx, auth := t.Context(), f.store.Client.Auth
	must := func(_ any, err error) { f.Must(err) }
	for user, role := range map[string]string{"root": "root", certs[0].Subject.CommonName: "mirror"} {
		must(auth.RoleAdd(ctx, role))
		must(auth.UserAddWithOptions(ctx, user, "", &clientv3.UserAddOptions{NoPassword: true}))
		must(auth.UserGrantRole(ctx, user, role))
	}
	must(auth.RoleGrantPermission(ctx, "mirror", f.prefix, clientv3.GetPrefixRangeEnd(f.prefix), clientv3.PermissionType(clientv3.PermReadWrite)))
	must(auth.AuthEnable(ctx))
	f.grant(`{apiGroups: [""], resources: [secrets], resourceNames: [client], verbs: [get]}`)
	f.tlsSecret(f.store.Cert, f.store.Cert, f.store.Key)
	f.configMaps("a", "1")

	const etcd = "tlsSecretRef: {namespace: $NS, name: client}, leaseTTL: 1h"
	f.at("/elsewhere/").policy("$NS", byName, etcd)
	f.awaitReason("$NS", "StoreUnavailable", "permission denied")
	f.policy("$NS", byName, etcd)
	f.awaitKeys(keys{"a": `"1"`})
	f.run("again")
}

func TestLease(t *testing.T) {
	f := start(t)
	f.configMaps("a", "1")
	f.policy("$NS", byName, "leaseTTL: 1h")
	first := f.awaitStored("a", nil)
	f.run("again")
	if a := f.stored("a"); first.Lease == 0 || a.Lease != first.Lease || a.Version != 1 {
		t.Errorf("a new session did not carry on the lease: %v, then %v", first, a)
	}

	f.awaitStored(ownerKey, func(kv *mvccpb.KeyValue) bool { return kv.Lease == first.Lease })
	_, err := f.store.Client.Revoke(t.Context(), clientv3.LeaseID(first.Lease))
	f.Must(err)
	f.awaitStored("a", func(kv *mvccpb.KeyValue) bool { return kv.Lease != 0 && kv.Lease != first.Lease })

	f.policy("$NS", byName, "")
	for _, key := range []string{"a", ownerKey, markerKey, heartbeatKey} {
		f.awaitStored(key, func(kv *mvccpb.KeyValue) bool { return kv.Lease == 0 })
	}
}

func TestLeaseIsRenewedAndLapsesWithItsPolicy(t *testing.T) {
	f := start(t)
	f.configMaps("a", "1")
	f.policy("$NS", byName, "leaseTTL: 9s")
	f.awaitRenewal(f.awaitStored("a", nil).Lease)
	f.policy("$NS", byName+", suspend: true", "leaseTTL: 9s")
	f.awaitReason("$NS", "Suspended")
	f.awaitRemoved()
	f.Eventually(func() error {
		found, err := f.store.Client.Get(t.Context(), f.prefix, clientv3.WithPrefix())
		if err == nil && found.Count > 0 {
			err = fmt.Errorf("the prefix still holds %v", found.Kvs)
		}
		return err
	})
}

// awaitRenewal waits until a lease has more time left than it had before.
func (f *fixture) awaitRenewal(lease int64) {
	f.Helper()
	lowest := int64(math.MaxInt64)
	f.Eventually(func() error {
		left, err := f.store.Client.TimeToLive(f.Context(), clientv3.LeaseID(lease))
		if err == nil && left.TTL < 0 {
			f.Fatal("the lease has lapsed")
		}
		if err == nil && left.TTL <= lowest {
			lowest, err = left.TTL, errors.New("the lease has not been renewed")
		}
		return err
	})
}

func TestLeaseIsRenewedWhileNothingIsWritten(t *testing.T) {
	const leased = "leaseTTL: 15s"
	for name, c := range map[string]struct{ spec, etcd, reason string }{
		"suspended":        {byName + ", suspend: true", leased, "Suspended"},
		"dry run":          {byName + ", dryRun: true", leased, "DryRun"},
		"dry run unleased": {byName + ", dryRun: true", "", "DryRun"},
		"invalid":          {byName + ".", leased, "Invalid"},
		"invalid store":    {byName, leased + ", tlsSecretRef: {namespace: a, name: b}", "Invalid"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.configMaps("a", "1")
			f.policy("$NS", byName, leased)
			f.awaitStatus("$NS", func(s status) bool { return s.Ready.Reason == "Active" && s.Keys == 1 })
			if c.reason == "Invalid" {
				// As for a policy that was stored before the webhook was.
				_, err := env.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Patch(t.Context(), "winnow", types.StrategicMergePatchType,
					[]byte(f.Expand(`{"webhooks":[{"name":"policy.winnow.dev","matchConditions":[{"name":"$NS","expression":"object.metadata.name != '$NS'"}]}]}`)), metav1.PatchOptions{})
				f.Must(err)
			}
			f.Eventually(func() error { return f.TryApply(f.manifest("$NS", c.spec, c.etcd)) })
			f.awaitReason("$NS", c.reason)
			read := func() []*mvccpb.KeyValue {
				found, err := f.store.Client.Get(t.Context(), f.prefix, clientv3.WithPrefix())
				f.Must(err)
				return found.Kvs
			}
			before, lease := fmt.Sprint(read()), f.awaitStored("a", nil).Lease
			f.configMaps("a", "2")
			f.awaitRenewal(lease)
			f.awaitRenewal(lease)
			if after := fmt.Sprint(read()); after != before {
				t.Errorf("the prefix went from %s to %s", before, after)
			}
		})
	}
}
