package multicluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
)

// The keys of the hub's ConfigMaps. Fields may be added within a version.
const (
	formatVersion = "1"

	keyVersion = "version"
	keyExport  = "export"
	keyMembers = "members"
	keyHolder  = "holder"
	keyRenewed = "renewed"
	keyExports = "exports"
)

const (
	// maxRecordBytes is just under the 1 MiB that a ConfigMap holds.
	maxRecordBytes = 1_000_000
	maxMembers     = 250
)

// record is one member's export of one Service. It names neither: the member is
// the namespace that holds it, and the Service is in its ConfigMap's name.
type record struct {
	// Created is the ServiceExport's creation time. The oldest wins conflicts.
	Created     time.Time             `json:"created"`
	Spec        mcs.ServiceImportSpec `json:"spec"`
	Labels      map[string]string     `json:"labels,omitempty"`
	Annotations map[string]string     `json:"annotations,omitempty"`
	Slices      []recordSlice         `json:"slices,omitempty"`
}

// recordSlice follows one EndpointSlice, so that a change rewrites one slice in each importer.
type recordSlice struct {
	Name      string          `json:"name"`
	Family    corev1.IPFamily `json:"family"`
	Ports     []targetPort    `json:"ports,omitempty"`
	Endpoints []endpoint      `json:"endpoints"`
}

// targetPort is where the endpoints listen for the Service port of this name.
type targetPort struct {
	Name string `json:"name,omitempty"`
	Port int32  `json:"port"`
}

type endpoint struct {
	Addresses   []string `json:"addresses"`
	Ready       bool     `json:"ready,omitempty"`
	Serving     bool     `json:"serving,omitempty"`
	Terminating bool     `json:"terminating,omitempty"`
	Hostname    string   `json:"hostname,omitempty"`
	Node        string   `json:"node,omitempty"`
	Zone        string   `json:"zone,omitempty"`
}

// encode gives equal records equal text.
func (r *record) encode() (map[string]string, error) {
	text, err := json.Marshal(r)
	return map[string]string{keyVersion: formatVersion, keyExport: string(text)}, err
}

// decodeRecord accepts only what is safe to build objects from.
func decodeRecord(data map[string]string) (*record, error) {
	if err := checkVersion(data); err != nil {
		return nil, err
	}
	text := data[keyExport]
	if len(text) > maxRecordBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(text), maxRecordBytes)
	}
	var r record
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return nil, err
	}
	if err := r.validate(); err != nil {
		return nil, err
	}
	return &r, nil
}

// decodeRoster returns the members' names.
func decodeRoster(data map[string]string) ([]string, error) {
	if err := checkVersion(data); err != nil {
		return nil, err
	}
	names := slices.Compact(slices.Sorted(strings.FieldsSeq(data[keyMembers])))
	if len(names) > maxMembers {
		return nil, fmt.Errorf("it has %d members, and the limit is %d", len(names), maxMembers)
	}
	for _, name := range names {
		if !IsClusterName(name) {
			return nil, fmt.Errorf("%q is not a cluster name", kube.Clip(name, 80))
		}
	}
	return names, nil
}

func checkVersion(data map[string]string) error {
	if version := data[keyVersion]; version != formatVersion {
		return fmt.Errorf("its format has version %q, and this build reads version %s", kube.Clip(version, 20), formatVersion)
	}
	return nil
}

// configMapData returns the data of a ConfigMap that was read with its body.
func configMapData(o *kube.Object) (map[string]string, error) {
	typed, err := o.Typed()
	if err != nil {
		return nil, err
	}
	configMap, ok := typed.(*corev1.ConfigMap)
	if !ok {
		return nil, errors.New("it is not a ConfigMap")
	}
	return configMap.Data, nil
}

// publication is marked keep, or a sweep of unused ConfigMaps on the hub would take it.
func publication(namespace, name string, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{Data: data, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name,
		Labels:      map[string]string{labelPublished: "true"},
		Annotations: map[string]string{v1.MarkKeep: "true"},
	}}
}
