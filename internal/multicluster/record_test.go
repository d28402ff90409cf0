package multicluster

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// sample is version 1 as it is stored. Members of different builds must agree on it.
const sample = `{"created":"2020-01-01T00:00:00Z",` +
	`"spec":{"ports":[{"name":"http","protocol":"TCP","port":80}],"type":"ClusterSetIP","sessionAffinity":"None","ipFamilies":["IPv4"]},` +
	`"labels":{"tier":"gold"},"annotations":{"note":"hi"},` +
	`"slices":[{"name":"s","family":"IPv4","ports":[{"name":"http","port":8080}],` +
	`"endpoints":[{"addresses":["192.0.2.1"],"ready":true,"serving":true,"hostname":"h","node":"n","zone":"z"}]}]}`

func stored(text string) map[string]string {
	return map[string]string{"version": "1", "export": text}
}

func TestStoredFormatIsStable(t *testing.T) {
	r, err := decodeRecord(stored(sample))
	if err != nil {
		t.Fatal(err)
	}
	if data, err := r.encode(); err != nil || !reflect.DeepEqual(data, stored(sample)) {
		t.Errorf("encode = %v, %v", data, err)
	}
}

func TestBadRecordsAreRefusedWithTheCause(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"192.0.2.1", "127.0.0.1", "not a routable IPv4"},
		{"192.0.2.1", "169.254.1.1", "not a routable IPv4"},
		{"192.0.2.1", "0.0.0.0", "not a routable IPv4"},
		{"192.0.2.1", "224.0.0.1", "not a routable IPv4"},
		{"192.0.2.1", "192.0.2.01", "not a routable IPv4"},
		{"192.0.2.1", "::ffff:192.0.2.1", "not a routable IPv4"},
		{"192.0.2.1", "2001:db8::1", "not a routable IPv4"},
		{`["192.0.2.1"]`, `[]`, "from 1 to 100 addresses"},
		{`"family":"IPv4"`, `"family":"FQDN"`, `family "FQDN"`},
		{`"hostname":"h"`, `"hostname":"a.b"`, "hostname"},
		{`"node":"n"`, `"node":"N"`, "node"},
		{`"zone":"z"`, `"zone":"a b"`, "zone"},
		{`"name":"s"`, `"name":"../s"`, "name is not valid"},
		{`"slices":[`, `"slices":[{"name":"s","family":"IPv4"},`, "given twice"},
		{`"port":8080`, `"port":70000`, "70000"},
		{`"port":80}`, `"port":80},{"name":"www","protocol":"TCP","port":80}`, "repeats"},
		{`"TCP"`, `"ICMP"`, "ICMP"},
		{`"ClusterSetIP"`, `"LoadBalancer"`, "LoadBalancer"},
		{`"type"`, `"ips":["192.0.2.7"],"type"`, "each importer assigns"},
		{`["IPv4"]`, `["IPv4","IPv4"]`, "IP families"},
		{`"None"`, `"ClientIP"`, "session affinity must last"},
		{`"tier"`, `"winnow.dev/ttl"`, "reserved"},
		{`"note"`, `"pending.winnow.dev/x"`, "reserved"},
		{`"note"`, `"` + annotationDerived + `"`, "reserved"},
		{`"tier"`, `"cleanup.kyverno.io/ttl"`, "reserved"},
		{`"note"`, `"janitor/ttl"`, "reserved"},
		{`"note"`, `"janitor/expires"`, "reserved"},
		{`"note"`, `"k8s-ttl-controller.twin.sh/ttl"`, "reserved"},
		{`"note"`, `"a,b"`, "not valid"},
		{`"hi"`, `"` + strings.Repeat("x", maxMetadataBytes) + `"`, "limit is 65536"},
		{`"hi"`, `"` + strings.Repeat("x", maxRecordBytes) + `"`, "limit is 1000000"},
		{`"endpoints":[`, `"endpoints":[` + strings.Repeat("{},", maxEndpoints), "1001 endpoints"},
		{`"created":"2020-01-01T00:00:00Z",`, "", "creation time"},
		{`"hi"`, strings.Repeat("[", 20000), "depth"},
	} {
		if _, err := decodeRecord(stored(strings.Replace(sample, c.old, c.new, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %.60s: %v, want %q", c.new, err, c.want)
		}
	}
}

func TestRoster(t *testing.T) {
	for _, c := range []struct{ version, members, want string }{
		{"1", "west\n east west", "[east west] <nil>"},
		{"2", "east", `version "2"`},
		{"1", "east a.b", `"a.b" is not a cluster name`},
		{"1", strings.Repeat("x", MaxClusterName+1), "is not a cluster name"},
	} {
		if got := fmt.Sprint(decodeRoster(map[string]string{"version": c.version, "members": c.members})); !strings.Contains(got, c.want) {
			t.Errorf("%q gave %s, want %s", c.members, got, c.want)
		}
	}
}

func TestOversizedServiceIsExportedInPart(t *testing.T) {
	var sources []*discoveryv1.EndpointSlice
	for i := range 30 {
		source := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("s%02d", i)}, AddressType: discoveryv1.AddressTypeIPv6}
		for j := range maxEndpoints {
			source.Endpoints = append(source.Endpoints, discoveryv1.Endpoint{Addresses: []string{fmt.Sprintf("2001:DB8::%x:%x", i+1, j)}})
		}
		sources = append(sources, source)
	}
	r, omitted, err := describe(&mcs.ServiceExport{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(time.Unix(1, 0))}}, &corev1.Service{Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, IPFamilies: []corev1.IPFamily{corev1.IPv6Protocol}, SessionAffinity: corev1.ServiceAffinityNone,
	}}, sources)
	// An endpoint takes about 62 bytes, so 16 slices of 1,000 fit.
	if err != nil || len(r.Slices) != 16 || len(omitted) != 1 || !strings.Contains(omitted[0].Error(), "from s16 on") {
		t.Fatalf("omitted %v, error %v", omitted, err)
	}
	data, _ := r.encode()
	if _, err := decodeRecord(data); err != nil {
		t.Errorf("a reader refuses it: %v", err)
	}
}

// checkRecord holds for any text: what is accepted survives a round trip, and can be imported.
func checkRecord(t *testing.T, text string) (accepted bool) {
	r, err := decodeRecord(stored(text))
	if err != nil {
		return false
	}
	first, _ := r.encode()
	again, err := decodeRecord(first)
	if err != nil {
		t.Fatalf("%s was accepted, and then refused: %v", text, err)
	}
	if second, _ := again.encode(); !reflect.DeepEqual(first, second) {
		t.Fatalf("%v became %v", first, second)
	}
	o := offer{"east", r}
	m := merge([]offer{o})
	for _, s := range deriveSlices("web", &m.spec, o, true) {
		if len(validation.IsDNS1123Subdomain(s.Name)) > 0 || sliceSource(s.Name) != "east" {
			t.Fatalf("%s gave a slice named %q", text, s.Name)
		}
	}
	return true
}

func TestMutatedRecords(t *testing.T) {
	const alphabet = `{}[]",:.-019azAZ \`
	random, accepted := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		at := random.IntN(len(sample))
		if checkRecord(t, sample[:at]+string(alphabet[random.IntN(len(alphabet))])+sample[min(at+random.IntN(3), len(sample)):]) {
			accepted++
		}
	}
	if accepted == 0 {
		t.Error("no mutation was accepted, so nothing was checked")
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) { checkRecord(t, text) })
}

func TestNamesAreValidAndDoNotCollide(t *testing.T) {
	long := strings.Repeat("x", 62)
	seen := map[string]bool{heartbeatName: true, "kube-root-ca.crt": true}
	unique := func(name string, faults []string) {
		if seen[name] || len(faults) > 0 {
			t.Errorf("%q: repeated %v, faults %v", name, seen[name], faults)
		}
		seen[name] = true
	}
	words := []string{"a", "c", "a-b", "b-c", "crt", "kube-root-ca", long + "a", long + "b"}
	for _, a := range words {
		unique(derivedName(a), validation.IsDNS1035Label(derivedName(a)))
		for _, b := range words {
			name := recordName(a + "/" + b)
			unique(name, validation.IsDNS1123Subdomain(name))
			if key, ok := recordKey(name); !ok || key != a+"/"+b {
				t.Errorf("%q reads as %q", name, key)
			}
			name = sliceName(a, b, strings.Repeat("s", 253), corev1.IPv4Protocol)
			unique(name, validation.IsDNS1123Subdomain(name))
		}
	}
}
