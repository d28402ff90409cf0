package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/test/harness"
)

// dueGap makes 100 objects a second fall due.
const dueGap = 10 * time.Millisecond

// timetable is a series of objects that fall due one after another.
type timetable struct {
	first time.Time
	count int
}

func (t timetable) due(i int) time.Time { return t.first.Add(time.Duration(i) * dueGap) }

func latency(ctx context.Context, b *bench) error {
	count := b.count(2_000)
	creating, err := timed(func() error { return b.createDue(ctx, timetable{count: count}) })
	if err != nil {
		return err
	}
	bare := timetable{time.Now().Add(time.Second), count}
	floor, err := b.delays(ctx, bare, b.deleteOnTime)
	if err != nil {
		return err
	}

	var delays []time.Duration
	_, err = b.withController(ctx, b.table.row, unlimited(), func(s *harness.Server) (err error) {
		if err := awaitQuiet(ctx, s); err != nil {
			return err
		}
		// Marked objects also pass the webhook, and take longer to create.
		marked := timetable{time.Now().Add(3*creating + 2*time.Second), count}
		if err := b.createDue(ctx, marked); err != nil {
			return err
		}
		delays, err = b.delays(ctx, marked, func(context.Context, timetable) error { return nil })
		return err
	})
	if err != nil {
		return err
	}
	b.table.add("Due to deleted, p50 of "+number(count).String(), plain(percentile(delays, 50)).beside(percentile(floor, 50)))
	b.table.add("Due to deleted, p99", atMost(percentile(delays, 99), span(50*time.Millisecond)).beside(percentile(floor, 99)))
	return nil
}

// createDue marks the objects, unless the timetable has no start.
func (b *bench) createDue(ctx context.Context, t timetable) error {
	return harness.Parallel(t.count, func(i int) error {
		cm := sampleConfigMap(usualPayload)
		cm.Namespace, cm.Name = namespaceName(i), strconv.Itoa(i)
		if !t.first.IsZero() {
			cm.Annotations = map[string]string{v1.MarkExpiresAt: t.due(i).UTC().Format(time.RFC3339Nano)}
		}
		_, err := b.env.Client.CoreV1().ConfigMaps(cm.Namespace).Create(ctx, cm, metav1.CreateOptions{})
		return err
	})
}

func (b *bench) deleteOnTime(ctx context.Context, t timetable) error {
	var deletes errgroup.Group
	for i := 0; i < t.count && kube.Sleep(ctx, time.Until(t.due(i))); i++ {
		deletes.Go(func() error {
			return b.bare.CoreV1().ConfigMaps(namespaceName(i)).Delete(ctx, strconv.Itoa(i), metav1.DeleteOptions{})
		})
	}
	return deletes.Wait()
}

// delays runs remove, and returns how long after its deadline a watch told of each object's deletion.
func (b *bench) delays(ctx context.Context, t timetable, remove func(context.Context, timetable) error) (delays []time.Duration, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	api := b.bareMetadata.Resource(corev1.SchemeGroupVersion.WithResource("configmaps"))
	list, err := api.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	w, err := api.Watch(ctx, metav1.ListOptions{LabelSelector: "app=bench", ResourceVersion: list.ResourceVersion})
	if err != nil {
		return nil, err
	}
	defer w.Stop()
	if time.Now().After(t.first) {
		return nil, errors.New("objects fell due before all were created; the machine is too busy")
	}
	group.Go(func() error { return remove(ctx, t) })
	group.Go(func() error {
		for event := range w.ResultChan() {
			o, ok := event.Object.(*metav1.PartialObjectMetadata)
			if !ok || event.Type != watch.Deleted {
				continue
			}
			i, err := strconv.Atoi(o.Name)
			delay := time.Since(t.due(i))
			if err != nil || delay < 0 {
				return fmt.Errorf("%s was deleted and was not due", o.Name)
			}
			if delays = append(delays, delay); len(delays) == t.count {
				return nil
			}
		}
		return fmt.Errorf("the watch ended after %d deletions of %d", len(delays), t.count)
	})
	err = group.Wait()
	return delays, err
}
