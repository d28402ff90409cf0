package app

import (
	"errors"
	"math"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/go-logr/logr"
	"go.uber.org/automaxprocs/maxprocs"
)

// memoryShare leaves room under the cgroup's limit for the binary's own pages.
const memoryShare = 0.8

// setRuntimeLimits fits the Go runtime to the container. GOGC, GOMAXPROCS and
// GOMEMLIMIT in the environment win.
func setRuntimeLimits(gcPercent int, log logr.Logger) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	// With one thread, a garbage collection would stall every request.
	roundUp := maxprocs.RoundQuotaFunc(func(quota float64) int { return int(math.Ceil(quota)) })
	if _, err := maxprocs.Set(maxprocs.Min(2), roundUp); err != nil {
		log.V(1).Info("Cannot read the CPU quota", "error", err.Error())
	}
	limit, err := memlimit.Set(memlimit.WithRatio(memoryShare), memlimit.WithProvider(memlimit.FromCgroup))
	if err != nil && !errors.Is(err, memlimit.ErrNoLimit) {
		log.V(1).Info("Cannot read the memory limit", "error", err.Error())
	}
	log.V(1).Info("Runtime limits", "maxprocs", runtime.GOMAXPROCS(0), "memoryLimit", limit)
}
