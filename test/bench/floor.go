package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const floorPageLimit = 500

// bareDelete times a 16-worker loop that deletes the first few groups by name.
func (b *bench) bareDelete(ctx context.Context, first int) (time.Duration, error) {
	return timed(func() error {
		return b.loaded.eachOf(first, func(i int) error {
			namespace, name := place(i)
			return b.bare.CoreV1().ConfigMaps(namespace).Delete(ctx, name, metav1.DeleteOptions{})
		})
	})
}

// lister reads one page, and returns how many objects it held and the next token.
type lister func(context.Context, metav1.ListOptions) (int, string, error)

func (b *bench) configMapMetadata(ctx context.Context, options metav1.ListOptions) (int, string, error) {
	list, err := b.bareMetadata.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).List(ctx, options)
	if err != nil {
		return 0, "", err
	}
	return len(list.Items), list.Continue, nil
}

func (b *bench) wholeConfigMaps(ctx context.Context, options metav1.ListOptions) (int, string, error) {
	list, err := b.bare.CoreV1().ConfigMaps("").List(ctx, options)
	return len(list.Items), list.Continue, err
}

func (b *bench) wholePods(ctx context.Context, options metav1.ListOptions) (int, string, error) {
	list, err := b.bare.CoreV1().Pods("").List(ctx, options)
	return len(list.Items), list.Continue, err
}

// bareList times a paged list of all that is loaded.
func (b *bench) bareList(ctx context.Context, page lister) (time.Duration, error) {
	return timed(func() error {
		options, total := metav1.ListOptions{Limit: floorPageLimit}, 0
		for {
			n, next, err := page(ctx, options)
			if err != nil {
				return err
			}
			if total, options.Continue = total+n, next; next == "" {
				break
			}
		}
		if total < b.loaded.configMaps {
			return fmt.Errorf("a bare list found %d objects of %d", total, b.loaded.configMaps)
		}
		return nil
	})
}

// bareNeedle times the lists, and then the deletion of 1%.
func (b *bench) bareNeedle(ctx context.Context, d dataset, pages ...lister) (total time.Duration, err error) {
	if err := b.load(ctx, d, 1); err != nil {
		return 0, err
	}
	for _, page := range pages {
		took, err := b.bareList(ctx, page)
		if err != nil {
			return 0, err
		}
		total += took
	}
	took, err := b.bareDelete(ctx, 1)
	return total + took, err
}
