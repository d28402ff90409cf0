package main

import (
	"context"
	"fmt"
	"time"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/test/harness"
)

// unused has a continuous policy find the 1% of ConfigMaps that no Pod refers to.
func unused(ctx context.Context, b *bench) error {
	var took, floors [2]time.Duration
	for i, size := range []int{b.count(5_000), 10 * b.count(5_000)} {
		d := dataset{configMaps: size, payload: usualPayload, pods: true}
		peak, err := b.measureUnused(ctx, d, &took[i])
		if err != nil {
			return err
		}
		if floors[i], err = b.bareNeedle(ctx, d, b.configMapMetadata, b.wholePods); err != nil {
			return err
		}
		b.table.add(fmt.Sprintf("Time for %s ConfigMaps and as many Pods", number(size)), plain(span(took[i])).beside(span(floors[i])))
		b.table.add("Peak memory for "+number(size).String(), atMost(peak, 150))
	}
	b.table.add("Growth of time", atMost(growth(took[0], took[1]), 12).beside(growth(floors[0], floors[1])))
	return nil
}

func (b *bench) measureUnused(ctx context.Context, d dataset, took *time.Duration) (mebibytes, error) {
	if err := b.load(ctx, d, 1); err != nil {
		return 0, err
	}
	peak, err := b.withController(ctx, fmt.Sprint("unused-", d.configMaps), unlimited(), func(s *harness.Server) error {
		if err := awaitQuiet(ctx, s); err != nil {
			return err
		}
		return b.withPolicy(ctx, `when: {unused: {}, for: "0"}`, func() (err error) {
			*took, err = timed(func() error {
				_, err := b.awaitStatus(ctx, func(s *v1.SweepPolicyStatus) bool { return s.TotalDeleted >= int64(d.configMaps/groups) })
				return err
			})
			return err
		})
	})
	if err != nil {
		return 0, err
	}
	return peak, b.checkLeft(ctx, 1)
}
