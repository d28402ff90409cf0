package rule

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
)

func TestMarks(t *testing.T) {
	for metadata, want := range map[string]string{
		"":                                       "keep",
		"labels: {winnow.dev/ttl: 1h}":           "2027-01-01T01:00:00Z",
		"annotations: {winnow.dev/ttl: 1d}":      "2027-01-02T00:00:00Z",
		"labels: {winnow.dev/ttl: '0'}":          "2027-01-01T00:00:00Z",
		"labels: {winnow.dev/ttl: Never}":        "keep",
		"labels: {winnow.dev/ttl: '2027-03-01'}": "2027-03-01T00:00:00Z",
		"labels: {winnow.dev/expires-at: 2027-03-01T120000Z}":                              "2027-03-01T12:00:00Z",
		"labels: {winnow.dev/ttl: 1h}, annotations: {winnow.dev/ttl: 2h}":                  "2027-01-01T02:00:00Z",
		"labels: {winnow.dev/ttl: 9d, winnow.dev/expires-at: '2027-01-05'}":                "2027-01-10T00:00:00Z",
		"annotations: {winnow.dev/ttl: 1h, winnow.dev/renewed-at: '2027-02-01T00:00:00Z'}": "2027-02-01T01:00:00Z",
		"annotations: {winnow.dev/ttl: 1h, winnow.dev/renewed-at: '2020-02-01T00:00:00Z'}": "2027-01-01T01:00:00Z",
		"annotations: {winnow.dev/renewed-at: soon}":                                       "keep",
		"annotations: {winnow.dev/ttl: 1h, winnow.dev/renewed-at: soon}":                   "unknown",
		"annotations: {winnow.dev/ttl: 1h, winnow.dev/propagation-policy: Orfan}":          "unknown",
		"labels: {winnow.dev/ttl: 1h}, annotations: {winnow.dev/expires-at: next tuesday}": "unknown",
		"labels: {winnow.dev/ttl: ''}":                                                     "unknown",
		"labels: {winnow.dev/expires-at: 1h}":                                              "unknown",
	} {
		o := object(t, configMaps, "metadata: {name: a, "+created+", "+metadata+"}")
		if got := (Marks{}).Judge(t.Context(), &Input{Object: o, Now: now}); summary(got) != want {
			t.Errorf("%s: got %s (%s); want %s", metadata, summary(got), got.Reason, want)
		}
	}
}

func TestKeepMark(t *testing.T) {
	for metadata, want := range map[string]bool{
		"": false, "labels: {winnow.dev/keep: 'false'}": false, "labels: {winnow.dev/ttl: 1h}": false,
		"labels: {winnow.dev/keep: ''}": true, "labels: {winnow.dev/keep: 'False'}": true, "annotations: {winnow.dev/keep: audit}": true,
		"labels: {winnow.dev/keep: 'false'}, annotations: {winnow.dev/keep: 'true'}": true,
		"labels: {winnow.dev/ttl: 1h}, annotations: {winnow.dev/ttl: forever}":       true,
	} {
		if got := KeepMark(&object(t, configMaps, "metadata: {"+metadata+"}").ObjectMeta); (got != "") != want {
			t.Errorf("%s: got %q; want kept = %v", metadata, got, want)
		}
	}
}

func TestCopiedMarksAreIgnored(t *testing.T) {
	for _, tc := range []struct {
		res   *kube.Resource
		owner string
		want  State
	}{
		{resource("apps", "ReplicaSet", "", true), "Deployment", Keep},
		{resource("apps", "ReplicaSet", "", true), "Other", Due},
		{resource("apps", "ControllerRevision", "", true), "StatefulSet", Keep},
		{resource("", "Endpoints", "", true), "Other", Keep},
		{resource("discovery.k8s.io", "EndpointSlice", "", true), "Service", Keep},
		{resource("discovery.k8s.io", "EndpointSlice", "", true), "Other", Due},
		{jobs, "CronJob", Due},
	} {
		o := object(t, tc.res, "metadata: {"+created+", labels: {winnow.dev/ttl: 1h}, ownerReferences: [{kind: "+tc.owner+"}]}")
		if got := (Marks{}).Judge(t.Context(), &Input{Object: o, Now: now}); got.State != tc.want {
			t.Errorf("%s owned by %s: got %s", tc.res, tc.owner, summary(got))
		}
	}
}

// A second mark, whatever it says, must never bring the deadline forward.
func FuzzMarks(f *testing.F) {
	f.Add("1h", "2027-01-31", "2027-01-01T10:00:00Z")
	f.Add("never", "2027-01-31T180000Z", "")
	f.Fuzz(func(t *testing.T, ttl, expiresAt, renewedAt string) {
		judge := func(annotations map[string]string) Verdict {
			meta := &metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-time.Hour)), Labels: map[string]string{v1.MarkTTL: "1d"}, Annotations: annotations}
			return Marks{}.Judge(t.Context(), &Input{Object: kube.FromMetadata(configMaps, meta), Now: now})
		}
		alone := judge(nil)
		for key, value := range map[string]string{v1.MarkTTL: ttl, v1.MarkExpiresAt: expiresAt, v1.MarkRenewedAt: renewedAt} {
			if v := judge(map[string]string{key: value}); v.State == Due && v.At.Before(alone.At) {
				t.Fatalf("%s=%q moves the deadline from %v to %v", key, value, alone.At, v.At)
			}
		}
	})
}
