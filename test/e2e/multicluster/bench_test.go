package multicluster_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/winnow-dev/winnow/test/harness"
)

// BenchmarkEndpointChange times a write to an EndpointSlice in west, from before
// it is sent until a watch in east sees the imported slice change.
func BenchmarkEndpointChange(b *testing.B) {
	const services = 500
	e, w := begin(b)
	name := func(i int) string { return fmt.Sprintf("s%03d", i%services) }
	b.Cleanup(func() {
		if b.Failed() {
			b.Log(e.Controller.Tail(10), w.Controller.Tail(10))
		}
	})
	w.Must(harness.Parallel(services, func(i int) error { return w.TryApply(exported(name(i), "192.0.2.1")) }))
	for i := range services {
		e.awaitImport(name(i), "Ready", "west")
		w.awaitImport(name(i), "Ready", "west")
	}

	api, options := e.Client.DiscoveryV1().EndpointSlices(e.Namespace), metav1.ListOptions{LabelSelector: mcs.LabelSourceCluster}
	list, err := api.List(b.Context(), options)
	e.Must(err)
	if len(list.Items) != services {
		b.Fatalf("east imported %d slices, want %d", len(list.Items), services)
	}
	options.ResourceVersion = list.ResourceVersion
	changes, err := api.Watch(b.Context(), options)
	e.Must(err)
	defer changes.Stop()

	var delays []time.Duration
	// This range is set aside for benchmarks, and nothing dials it.
	for address := netip.MustParseAddr("198.18.0.1"); b.Loop(); address = address.Next() {
		service, sent := name(len(delays)), time.Now()
		_, err := w.Client.DiscoveryV1().EndpointSlices(w.Namespace).Patch(b.Context(), service+"-1", types.MergePatchType,
			fmt.Appendf(nil, `{"endpoints":[{"addresses":[%q]}]}`, address), metav1.PatchOptions{})
		w.Must(err)
		awaitAddress(b, changes, service, address.String())
		delays = append(delays, time.Since(sent))
	}
	slices.Sort(delays)
	for unit, percent := range map[string]int{"p50-ms": 50, "p99-ms": 99, "max-ms": 100} {
		b.ReportMetric(delays[(len(delays)*percent+99)/100-1].Seconds()*1000, unit)
	}
}

// awaitAddress also fails if any other slice changes first.
func awaitAddress(b *testing.B, changes watch.Interface, service, address string) {
	select {
	case event := <-changes.ResultChan():
		slice, ok := event.Object.(*discoveryv1.EndpointSlice)
		if !ok || slice.Labels[mcs.LabelServiceName] != service || slice.Endpoints[0].Addresses[0] != address {
			b.Fatalf("waiting for %s of %s, saw %s %v", address, service, event.Type, event.Object)
		}
	case <-time.After(harness.Patience):
		b.Fatalf("%s of %s never arrived", address, service)
	}
}
