package trash

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
)

// Run removes batches as they expire, until ctx ends.
func (b *Bin) Run(ctx context.Context) {
	for ctx.Err() == nil {
		saved := b.saved.Next()
		b.mu.Lock()
		wait, err := b.tidy(ctx)
		b.mu.Unlock()
		if apierrors.IsForbidden(err) {
			// A shard may have no right to Secrets. A save says so loudly.
			b.log.V(1).Info("Backups are out of reach", "error", err.Error())
		} else if err != nil && ctx.Err() == nil {
			b.log.Error(err, "Cannot expire backups")
		}
		// A new batch may expire sooner than any other, but a sweep starts many.
		kube.Sleep(ctx, time.Second)
		select {
		case <-saved:
		case <-time.After(wait - time.Second):
		case <-ctx.Done():
		}
	}
}

// tidy removes expired batches and counts the rest. It returns how long that
// count stays good. The caller holds b.mu.
func (b *Bin) tidy(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	size, wait := int64(0), upkeepPeriod
	err := b.client.List(ctx, kube.Query{Resource: secrets(), Namespace: b.namespace, Labels: formatLabel}, func(o *kube.Object) error {
		expires, err := time.Parse(time.RFC3339, o.Annotations[expiresAnnotation])
		left := time.Until(expires)
		switch {
		case err != nil || o.Labels[formatLabel] != format || rule.KeepMark(&o.ObjectMeta) != "":
		case left > 0:
			wait = min(wait, left)
		default:
			err := b.client.Typed.CoreV1().Secrets(b.namespace).Delete(ctx, o.Name, metav1.DeleteOptions{
				Preconditions:     &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion},
				PropagationPolicy: new(metav1.DeletePropagationBackground),
			})
			if err == nil || apierrors.IsNotFound(err) {
				b.log.V(1).Info("Removed an expired backup", "secret", o.Key())
				return nil
			}
			b.log.Error(err, "Cannot remove an expired backup", "secret", o.Key())
		}
		bytes, _ := strconv.ParseInt(o.Annotations[sizeAnnotation], 10, 64)
		size += max(bytes, 0)
		return nil
	})
	if err != nil {
		return wait, fmt.Errorf("counting backups: %w", err)
	}
	b.size, b.counted = size, time.Now()
	b.queueMu.Lock()
	defer b.queueMu.Unlock()
	maps.DeleteFunc(b.copies, func(_ types.UID, c savedCopy) bool { return b.counted.After(c.until) })
	return wait, nil
}
