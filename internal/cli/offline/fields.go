package offline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/winnow-dev/winnow/internal/kube"
)

// selectable is a field that the API server lets a selector name.
type selectable struct {
	// path is where its value is, if not under its own name.
	path string
	// unset is its value in an object that leaves it out.
	unset string
}

// selectables are those that can be worked out exactly from a manifest, by Kind.group.
var selectables = map[string]map[string]selectable{
	"Pod": {
		"spec.nodeName": {}, "spec.restartPolicy": {unset: "Always"}, "spec.schedulerName": {unset: "default-scheduler"},
		"spec.serviceAccountName": {unset: "default"}, "spec.hostNetwork": {unset: "false"},
		"status.phase": {unset: "Pending"}, "status.podIP": {}, "status.nominatedNodeName": {},
	},
	"Event": {
		"reason": {}, "type": {}, "involvedObject.kind": {}, "involvedObject.namespace": {}, "involvedObject.name": {}, "involvedObject.uid": {},
		"involvedObject.apiVersion": {}, "involvedObject.resourceVersion": {}, "involvedObject.fieldPath": {}, "reportingComponent": {},
	},
	"Secret":                {"type": {unset: "Opaque"}},
	"Service":               {"spec.type": {unset: "ClusterIP"}, "spec.clusterIP": {}},
	"Namespace":             {"status.phase": {unset: "Active"}},
	"Node":                  {"spec.unschedulable": {unset: "false"}},
	"ReplicationController": {"status.replicas": {unset: "0"}},
	"ReplicaSet.apps":       {"status.replicas": {unset: "0"}},
	"Job.batch":             {"status.successful": {path: "status.succeeded", unset: "0"}},

	"CertificateSigningRequest.certificates.k8s.io": {"spec.signerName": {}},
}

type fieldSelector struct {
	selector fields.Selector
	known    map[string]selectable
	// name is the only one that can match, if there is such.
	name string
}

func (c *Cluster) fieldSelector(q kube.Query) (*fieldSelector, error) {
	selector, err := fields.ParseSelector(q.Fields)
	if err != nil {
		return nil, err
	}
	kind := q.Resource.GroupKind()
	f := &fieldSelector{selector: selector, known: map[string]selectable{"metadata.name": {}, "metadata.namespace": {}}}
	f.name, _ = selector.RequiresExactMatch("metadata.name")
	maps.Copy(f.known, selectables[kind.String()])
	for _, served := range cmp.Or(c.defined[kind], &definition{}).Versions {
		for _, field := range served.SelectableFields {
			if served.Name == q.Resource.Version {
				f.known[strings.TrimPrefix(field.JSONPath, ".")] = selectable{}
			}
		}
	}
	for _, term := range selector.Requirements() {
		if _, ok := f.known[term.Field]; !ok {
			return nil, fmt.Errorf("a field selector on %s cannot be applied to files; for this kind it may name %s",
				term.Field, strings.Join(slices.Sorted(maps.Keys(f.known)), ", "))
		}
	}
	return f, nil
}

func (f *fieldSelector) matches(content map[string]any) bool {
	values := fields.Set{}
	for _, term := range f.selector.Requirements() {
		field := f.known[term.Field]
		values[term.Field] = field.unset
		value, _, _ := unstructured.NestedFieldNoCopy(content, strings.Split(cmp.Or(field.path, term.Field), ".")...)
		if value != nil && value != "" {
			values[term.Field] = fmt.Sprint(value)
		}
	}
	return f.selector.Matches(values)
}
