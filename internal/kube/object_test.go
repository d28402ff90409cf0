package kube

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"
)

// An expression must see the same metadata whether or not the body was fetched.
func TestMetadataIsConvertedAsKubernetesWould(t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0.5).Funcs(func(t *metav1.Time, c randfill.Continue) { t.Time = time.Unix(c.Int63n(2e9), 0) })
	for range 300 {
		var meta metav1.ObjectMeta
		filler.Fill(&meta)
		meta.ManagedFields, meta.SelfLink = nil, "" //nolint:staticcheck // the server no longer sets selfLink
		want, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&meta)
		if err != nil {
			t.Fatal(err)
		}
		got, err := FromMetadata(Namespaces(), &meta).Content()
		if diff := cmp.Diff(any(want), got["metadata"]); diff != "" || err != nil {
			t.Fatal(diff, err)
		}
	}
}
