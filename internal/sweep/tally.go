package sweep

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/reap"
)

// Outcomes that the gate never gives, or not under this name.
const (
	due     = reap.Deferred
	pending = reap.Outcome("Pending")
)

const (
	samplesPerOutcome = 5
	maxSampleReason   = 300
)

// sampleOrder puts what needs attention first.
var sampleOrder = []reap.Outcome{reap.Failed, reap.Unknown, reap.Blocked, reap.Deleted, reap.Evicted, reap.Pruned, reap.DryRun, due, pending, reap.Spared}

// objectID names an object within one runner.
type objectID struct {
	track *track
	key   string
}

// tally counts one pass and what follows from it. Each object is counted under
// its latest outcome only, however often it is tried. It is not safe for
// concurrent use.
type tally struct {
	start    time.Time
	duration time.Duration
	scanned  int64
	removed  int64
	standing map[objectID]standing
	counts   map[reap.Outcome]int64
	samples  map[reap.Outcome][]sample
	// unreadable is the latest failed look-up.
	unreadable error
}

type standing struct {
	outcome  reap.Outcome
	attempts int
}

type sample struct {
	id     objectID
	reason string
}

func newTally(start time.Time) *tally {
	return &tally{start: start, standing: map[objectID]standing{}, counts: map[reap.Outcome]int64{}, samples: map[reap.Outcome][]sample{}}
}

func isDue(o reap.Outcome) bool {
	return o == due || o == reap.DryRun || o == reap.Blocked || o == reap.Failed
}

// record notes an object's latest outcome. It returns how many times in a row
// the object has had it before, and whether it is one of the samples.
func (t *tally) record(id objectID, outcome reap.Outcome, reason string) (repeats int, sampled bool) {
	previous, had := t.standing[id]
	if had {
		t.counts[previous.outcome]--
		t.samples[previous.outcome] = slices.DeleteFunc(t.samples[previous.outcome], func(s sample) bool { return s.id == id })
		delete(t.standing, id)
		if previous.outcome == outcome {
			repeats = previous.attempts + 1
		}
	}
	switch {
	case outcome.Removed():
		t.removed++
	case outcome == reap.Gone || outcome == reap.NotDue:
		return 0, false
	default:
		t.standing[id] = standing{outcome, repeats}
		t.counts[outcome]++
	}
	if sampled = len(t.samples[outcome]) < samplesPerOutcome; sampled {
		t.samples[outcome] = append(t.samples[outcome], sample{id, kube.Clip(reason, maxSampleReason)})
	}
	return repeats, sampled
}

// dueNow counts the objects that should be gone and are not.
func (t *tally) dueNow() (n int64) {
	for outcome, count := range t.counts {
		if isDue(outcome) {
			n += count
		}
	}
	return n
}

func (t *tally) run() *v1.Run {
	run := &v1.Run{
		StartTime: metav1.NewTime(t.start), Duration: metav1.Duration{Duration: t.duration.Round(time.Millisecond)},
		Scanned: t.scanned, Due: t.removed + t.dueNow(), Deleted: t.removed,
		Spared: t.counts[reap.Spared], Unknown: t.counts[reap.Unknown], Failed: t.counts[reap.Failed],
		Pending: t.counts[pending], Blocked: t.counts[reap.Blocked],
	}
	for _, outcome := range sampleOrder {
		for _, s := range t.samples[outcome] {
			run.Samples = append(run.Samples, v1.Sample{Object: s.id.String(), Outcome: string(outcome), Reason: s.reason})
		}
	}
	return run
}

// describe tells of the objects with an outcome, or returns "" if there are none.
func (t *tally) describe(outcome reap.Outcome, what string) string {
	if t.counts[outcome] == 0 {
		return ""
	}
	text := fmt.Sprintf("%d %s", t.counts[outcome], what)
	if samples := t.samples[outcome]; len(samples) > 0 {
		text += fmt.Sprintf(", such as %s: %s", samples[0].id, samples[0].reason)
	}
	return text
}

func (id objectID) String() string { return id.track.kind + " " + kube.Clip(id.key, 320) }
