package sync_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winnow-dev/winnow/test/harness"
)

// BenchmarkMirror measures the time from creating a policy over 10,000 objects to
// its marker, and then the time from sending a change to the API server to a
// reader of etcd seeing it. That etcd syncs its disk. Run it with -benchtime 1x.
func BenchmarkMirror(b *testing.B) {
	const (
		objects = 10_000
		changes = 2_000
		pace    = 10 * time.Millisecond
	)
	f := startAlone(b)
	f.ownStore(false)
	api, padding := env.Client.CoreV1().ConfigMaps(f.Namespace), strings.Repeat("x", 200)
	object := func(i int, sent int64) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", i)}, Data: map[string]string{"sent": fmt.Sprint(sent), "padding": padding}}
	}
	f.Must(harness.Parallel(objects, func(i int) error {
		_, err := api.Create(b.Context(), object(i, 0), metav1.CreateOptions{})
		return err
	}))
	ctx, cancel := context.WithTimeout(b.Context(), 10*time.Minute)
	defer cancel()

	marker := f.store.Client.Watch(ctx, f.prefix+markerKey, clientv3.WithRev(1))
	began := time.Now()
	f.policy("$NS", `target: {kinds: [ConfigMap], namespaces: [$NS]}, key: object.metadata.name, value: "[int(object.data.sent), object.data.padding]"`, "")
	synced := <-marker
	cold := time.Since(began)
	stored, err := f.store.Client.Get(ctx, f.prefix+"c", clientv3.WithPrefix(), clientv3.WithCountOnly(), clientv3.WithRev(synced.Header.GetRevision()))
	f.Must(err)
	if stored.Count != objects {
		b.Fatalf("the marker came with %d keys", stored.Count)
	}

	watch := f.store.Client.Watch(ctx, f.prefix+"c", clientv3.WithPrefix(), clientv3.WithCreatedNotify())
	<-watch
	group, ctx := errgroup.WithContext(ctx)
	answered := make([]time.Duration, changes)
	began = time.Now()
	for i := range changes {
		// Each change has its own time, so a slow answer does not hold back the next.
		group.Go(func() error {
			time.Sleep(time.Until(began.Add(time.Duration(i) * pace)))
			_, err := api.Update(ctx, object(i*(objects/changes), int64(time.Since(began))), metav1.UpdateOptions{})
			if answered[i] = time.Since(began.Add(time.Duration(i) * pace)); err != nil {
				cancel()
			}
			return err
		})
	}
	var lags []time.Duration
	for response := range watch {
		for _, event := range response.Events {
			text, _, _ := strings.Cut(string(event.Kv.Value[1:]), ",")
			sent, err := strconv.ParseInt(text, 10, 64)
			f.Must(err)
			lags = append(lags, time.Since(began)-time.Duration(sent))
		}
		if len(lags) >= changes {
			break
		}
	}
	f.Must(group.Wait())
	if len(lags) != changes {
		b.Fatalf("%d changes gave %d writes", changes, len(lags))
	}
	slices.Sort(lags)
	slices.Sort(answered)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(cold.Seconds(), "cold-s")
	b.ReportMetric(lags[changes/2].Seconds()*1000, "p50-lag-ms")
	b.ReportMetric(lags[changes*99/100].Seconds()*1000, "p99-lag-ms")
	// The lag includes the API server's own time, which is this.
	b.ReportMetric(answered[changes*99/100].Seconds()*1000, "p99-api-ms")
}
