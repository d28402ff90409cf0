package chaos_test

import (
	"slices"
	"testing"
	"time"

	"github.com/winnow-dev/winnow/test/harness"
)

const soakSamples = 60

func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("runs in make chaos")
	}
	r := takeOver(t, shared)
	w := newWorld(t, shared)
	w.awaitRemovals(ruleTiers...)
	before, server := w.now(), r.server()

	gauges := []struct {
		metric string
		// slack is the growth, beyond a tenth, that work in flight can explain.
		slack   float64
		samples []float64
	}{
		{metric: "go_memstats_heap_alloc_bytes", slack: 512 << 10},
		{metric: "process_resident_memory_bytes", slack: 4 << 20},
		{metric: "go_goroutines", slack: 5},
	}
	pace := time.NewTicker(*soakTime / soakSamples)
	defer pace.Stop()
	for range soakSamples {
		<-pace.C
		// Collecting first leaves only the live heap to be counted.
		_, err := harness.HTTPGet(t.Context(), server.PprofURL+"/debug/pprof/heap?gc=1")
		w.Must(err)
		for i := range gauges {
			value, series, err := server.Metric(t.Context(), gauges[i].metric)
			w.Must(err)
			if series > 0 {
				gauges[i].samples = append(gauges[i].samples, value)
			}
		}
	}

	const quarter = soakSamples / 4
	for _, g := range gauges {
		if len(g.samples) < soakSamples {
			t.Errorf("the controller does not export %s", g.metric)
			continue
		}
		// The first quarter is for warming up.
		early, late := median(g.samples[quarter:2*quarter]), median(g.samples[3*quarter:])
		t.Logf("%s: %.0f in the second quarter, %.0f in the last", g.metric, early, late)
		if late > 1.1*early+g.slack {
			t.Errorf("%s grows: %.0f", g.metric, g.samples)
		}
	}
	w.unaffected(before, policyTiers...)
	w.verify(exact)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
