package multicluster

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func edited(t *testing.T, edits ...string) *record {
	t.Helper()
	r, err := decodeRecord(stored(strings.NewReplacer(edits...).Replace(sample)))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestEachDifferenceHasItsReasonAndTheOldestWins(t *testing.T) {
	affinity := func(seconds int) string {
		return fmt.Sprintf(`"ClientIP","sessionAffinityConfig":{"clientIP":{"timeoutSeconds":%d}}`, seconds)
	}
	for _, c := range []struct{ text, older, newer, want string }{
		{"192.0.2.1", "192.0.2.1", "192.0.2.2", "[]"},
		{`"None"`, `"None"`, `"None","internalTrafficPolicy":"Cluster"`, "[]"},
		{"ClusterSetIP", "ClusterSetIP", "Headless", "[TypeConflict]"},
		{`:80}`, `:80}`, `:81}`, "[PortConflict]"},
		{`:80}`, `:80}`, `:80,"appProtocol":"h2"}`, "[PortConflict]"},
		{`["IPv4"]`, `["IPv4"]`, `["IPv4","IPv6"]`, "[IPFamilyConflict]"},
		{`["IPv4"]`, `["IPv6","IPv4"]`, `["IPv4","IPv6"]`, "[]"},
		{`"None"`, `"None"`, affinity(1), "[SessionAffinityConflict]"},
		{`"None"`, affinity(1), affinity(2), "[SessionAffinityConfigConflict]"},
		{`"None"`, `"None"`, `"None","internalTrafficPolicy":"Local"`, "[InternalTrafficPolicyConflict]"},
		{`"None"`, `"None"`, `"None","trafficDistribution":"PreferClose"`, "[TrafficDistributionConflict]"},
		{"gold", "gold", "iron", "[LabelsConflict]"},
		{`"hi"`, `"hi"`, `"ho"`, "[AnnotationsConflict]"},
	} {
		older, newer := edited(t, c.text, c.older), edited(t, c.text, c.newer, "2020", "2021")
		m := merge([]offer{{"a", newer}, {"b", older}})
		if fmt.Sprint(m.conflicts) != c.want || m.oldest.cluster != "b" || !reflect.DeepEqual(m.spec, older.Spec) {
			t.Errorf("%s against %s: %v and %+v, want %s and the older spec", c.newer, c.older, m.conflicts, m.spec, c.want)
		}
	}
}

// Members get records in different orders, and must still build the same valid import.
func TestMergeIgnoresOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		var offers []offer
		for i := range 1 + random.IntN(4) {
			r := edited(t)
			r.Created, r.Spec.Ports = time.Unix(random.Int64N(3)+1, 0), nil
			var ports portSet
			for range 3 {
				p := mcs.ServicePort{Name: []string{"", "a", "b", "unnamed"}[random.IntN(4)], Protocol: corev1.ProtocolTCP, Port: 1 + random.Int32N(5)}
				if ports.add(p) {
					r.Spec.Ports = append(r.Spec.Ports, p)
				}
			}
			offers = append(offers, offer{fmt.Sprint("c", i), r})
		}
		want := merge(offers)
		random.Shuffle(len(offers), func(i, j int) { offers[i], offers[j] = offers[j], offers[i] })
		if got := merge(offers); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, and in another order %+v", got, want)
		}
		want.spec.Ports = namedPorts(want.spec.Ports)
		if err := validateSpec(&want.spec); err != nil {
			t.Fatalf("%+v: %v", want.spec, err)
		}
	}
}
