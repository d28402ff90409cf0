package multicluster_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/winnow-dev/winnow/test/harness"
)

const (
	serviceExport = "ServiceExport.multicluster.x-k8s.io"
	serviceImport = "ServiceImport.multicluster.x-k8s.io"
	derivedKey    = "multicluster.kubernetes.io/derived-service"

	httpPort   = "ports: [{name: http, port: 80}]"
	httpTarget = "{name: http, port: 8080}"
)

// side is a test's namespace in one cluster.
type side struct {
	*harness.Case
	*cluster
}

// begin gives a test one namespace in both clusters.
func begin(t testing.TB) (e, w side) {
	e, w = side{east.Case(t), east}, side{west.Case(t), west}
	w.Namespace = e.Namespace
	w.AddNamespace(w.Namespace, nil)
	return e, w
}

func start(t *testing.T) (e, w side) {
	t.Parallel()
	return begin(t)
}

// restartWith is for tests that do not run in parallel. The usual controller returns afterwards.
func (s side) restartWith(args ...string) {
	s.Helper()
	s.Must(s.restart(s.Context(), args...))
	before := s.Controller
	s.Cleanup(func() {
		if len(args) > 0 && s.Controller == before {
			s.Must(s.restart(context.Background()))
		}
	})
}

// The specs of these manifests are YAML in flow style.
func service(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, labels: {private: x}}, spec: {%s}}\n", name, spec)
}

func export(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceExport, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

func slice(name, service, family, ports, endpoints string) string {
	return fmt.Sprintf("---\n{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, labels: {kubernetes.io/service-name: %s}}, addressType: %s, ports: [%s], endpoints: [%s]}\n",
		name, service, family, ports, endpoints)
}

func backend(service, address string) string {
	return slice(service+"-1", service, "IPv4", httpTarget, "{addresses: ["+address+"]}")
}

// exported is a Service with one backend, and its export.
func exported(name, address string) string {
	return service(name, httpPort) + backend(name, address) + export(name, "")
}

// put writes a ConfigMap to the hub as a member's controller would.
func put(ctx context.Context, as *harness.User, namespace, name, version, record string) error {
	_, err := as.Typed.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"winnow.dev/published": "true"}},
		Data:       map[string]string{"version": version, "export": record},
	}, metav1.CreateOptions{})
	return err
}

// record is version 1 of the stored format. It also claims, in vain, to be east's.
func record(address string) string {
	return `{"cluster":"east","created":"2020-01-01T00:00:00Z",
		"spec":{"type":"ClusterSetIP","ipFamilies":["IPv4"],"sessionAffinity":"None","ports":[{"name":"http","protocol":"TCP","port":80}]},
		"slices":[{"name":"s","family":"IPv4","ports":[{"name":"http","port":8080}],"endpoints":[{"addresses":["` + address + `"],"ready":true}]}]}`
}

func (s side) northExports(service, version, record string) {
	s.Helper()
	const namespace = "winnow-member-north"
	_, err := hub.Client.CoreV1().ConfigMaps(namespace).Apply(s.Context(),
		corev1apply.ConfigMap("export."+s.Namespace+"."+service, namespace).
			WithLabels(map[string]string{"winnow.dev/published": "true"}).WithData(map[string]string{"version": version, "export": record}),
		metav1.ApplyOptions{FieldManager: "north"})
	s.Must(err)
}

func (s side) slicesOf(service string) []discoveryv1.EndpointSlice {
	s.Helper()
	list, err := s.Client.DiscoveryV1().EndpointSlices(s.Namespace).List(s.Context(), metav1.ListOptions{LabelSelector: mcs.LabelServiceName + "=" + service})
	s.Must(err)
	return list.Items
}

// endpoints returns a sorted line such as "east 192.0.2.1 http:8080" for each imported address.
func (s side) endpoints(service string) (lines []string) {
	s.Helper()
	for _, slice := range s.slicesOf(service) {
		for _, e := range slice.Endpoints {
			line := slice.Labels[mcs.LabelSourceCluster] + " " + e.Addresses[0]
			for _, p := range slice.Ports {
				line += fmt.Sprintf(" %s:%d", *p.Name, *p.Port)
			}
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return lines
}

func (s side) awaitEndpoints(service string, want ...string) {
	s.Helper()
	s.Eventually(func() error {
		if got := s.endpoints(service); !slices.Equal(got, want) {
			return fmt.Errorf("%s imports %q of %s, want %q", s.name, got, service, want)
		}
		return nil
	})
}

// awaitImport waits for the reason of Ready, and the exporting clusters.
func (s side) awaitImport(name, reason string, clusters ...string) (found *mcs.ServiceImport) {
	s.Helper()
	s.Eventually(func() (err error) {
		if found, err = s.mcs.ServiceImports(s.Namespace).Get(s.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		ready := meta.FindStatusCondition(found.Status.Conditions, "Ready")
		if ready == nil || ready.Reason != reason || ready.ObservedGeneration != found.Generation ||
			!slices.EqualFunc(found.Status.Clusters, clusters, func(c mcs.ClusterStatus, name string) bool { return c.Cluster == name }) {
			return fmt.Errorf("ServiceImport %s in %s has status %+v", name, s.name, found.Status)
		}
		return nil
	})
	return found
}

// awaitExport waits for conditions written as Type=Status/Reason, and returns all their messages.
func (s side) awaitExport(name string, want ...string) (messages string) {
	s.Helper()
	s.Eventually(func() error {
		found, err := s.mcs.ServiceExports(s.Namespace).Get(s.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var got []string
		messages = ""
		for _, c := range found.Status.Conditions {
			if c.ObservedGeneration == found.Generation {
				got, messages = append(got, fmt.Sprintf("%s=%s/%s", c.Type, c.Status, c.Reason)), messages+c.Message+"\n"
			}
		}
		if slices.ContainsFunc(want, func(w string) bool { return !slices.Contains(got, w) }) {
			return fmt.Errorf("ServiceExport %s in %s has %q, want %q:\n%s", name, s.name, got, want, messages)
		}
		return nil
	})
	return messages
}

// age waits until a new export would be younger than this one. Timestamps count whole seconds.
func (s side) age(name string) {
	s.Helper()
	next := s.Get(serviceExport, name).GetCreationTimestamp().Add(time.Second)
	s.Eventually(func() error {
		if time.Now().Before(next) {
			return fmt.Errorf("it is not yet %s", next)
		}
		return nil
	})
}

func (s side) derived(of *mcs.ServiceImport) *corev1.Service {
	s.Helper()
	found, err := s.Client.CoreV1().Services(s.Namespace).Get(s.Context(), of.Annotations[derivedKey], metav1.GetOptions{})
	s.Must(err)
	return found
}

// imported returns the kind, name and UID of every derived object.
func (s side) imported() (all []string) {
	s.Helper()
	for _, kind := range []string{serviceImport, "Service", "EndpointSlice.discovery.k8s.io"} {
		for _, name := range s.Names(kind, "winnow.dev/imported") {
			if o := s.Get(kind, name); o != nil {
				all = append(all, fmt.Sprint(kind, " ", name, " ", o.GetUID()))
			}
		}
	}
	return all
}

func (s side) awaitNothingImported() {
	s.Helper()
	s.Eventually(func() error {
		if left := s.imported(); len(left) > 0 {
			return fmt.Errorf("%s still has %q", s.name, left)
		}
		return nil
	})
}

// awaitLog waits for a line of the controller's log that has all the words.
func (s side) awaitLog(words ...string) {
	s.Helper()
	s.Eventually(func() error {
		for line := range strings.Lines(s.Controller.Log()) {
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, s.Expand(word)) }) {
				return nil
			}
		}
		return fmt.Errorf("%s logged no line with %q:\n%s", s.name, words, s.Controller.Tail(15))
	})
}

func (s side) awaitMetric(want float64, name string, labels ...string) {
	s.Helper()
	s.Eventually(func() error {
		got, series, err := s.Controller.Metric(s.Context(), "winnow_multicluster_"+name, labels...)
		if err == nil && (series == 0 || got != want) {
			err = fmt.Errorf("%s has %s%s = %v in %d series, want %v", s.name, name, labels, got, series, want)
		}
		return err
	})
}

// equal compares values as they print.
func (s side) equal(what string, got any, want string) {
	s.Helper()
	if fmt.Sprint(got) != want {
		s.Errorf("in %s, %s = %v, want %s", s.name, what, got, want)
	}
}
