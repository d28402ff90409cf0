package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/winnow-dev/winnow/test/harness"
)

// watchListGate is how client-go is told whether it may stream its lists.
const watchListGate = "KUBE_FEATURE_WatchListClient"

// holding is a controller that has a timer for every loaded object.
type holding struct {
	// took runs from the controller's readiness to its last timer.
	took time.Duration
	cpu  percent
	peak mebibytes
}

func (b *bench) measureHold(ctx context.Context, profile string, d dataset) (h holding, err error) {
	d.marked = true
	if err := b.load(ctx, d, 0); err != nil {
		return h, err
	}
	h.peak, err = b.withController(ctx, profile, unlimited(), func(s *harness.Server) (err error) {
		if h.took, err = timed(func() error { return awaitTimers(ctx, s, d.configMaps) }); err != nil {
			return err
		}
		if err = awaitQuiet(ctx, s); err == nil {
			h.cpu, err = b.idleCPU(s)
		}
		return err
	})
	if err != nil {
		return h, err
	}
	return h, b.checkLeft(ctx, 0)
}

func awaitTimers(ctx context.Context, s *harness.Server, want int) error {
	return await(ctx, func() error {
		timers, _, err := s.Metric(ctx, "winnow_queue_depth")
		if err == nil && int(timers) != want {
			err = fmt.Errorf("the controller has %.0f timers of %d", timers, want)
		}
		return err
	})
}

func hold(ctx context.Context, b *bench) error {
	d := dataset{configMaps: b.count(50_000), payload: usualPayload}
	defer func() { _ = os.Unsetenv(watchListGate) }()
	for _, mode := range []struct{ name, gate string }{{"on", "true"}, {"off", "false"}} {
		// The controller inherits this process's environment.
		if err := os.Setenv(watchListGate, mode.gate); err != nil {
			return err
		}
		h, err := b.measureHold(ctx, "hold-watch-list-"+mode.name, d)
		if err != nil {
			return err
		}
		b.table.add(fmt.Sprintf("Peak memory for %s, watch-list %s", number(d.configMaps), mode.name), atMost(h.peak, 75))
		b.table.add("CPU while waiting, watch-list "+mode.name, atMost(h.cpu, 1))
	}
	return nil
}
