package sweep

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/reap"
	"github.com/winnow-dev/winnow/internal/rule"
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
	// unreadable counts the unknown verdicts that come from a failed look-up, and
	// lookupErr is the latest such failure.
	unreadable int64
	lookupErr  error
}

type standing struct {
	outcome    reap.Outcome
	attempts   int32
	unreadable bool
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
func (t *tally) record(id objectID, result reap.Result) (repeats int, sampled bool) {
	outcome := result.Outcome
	previous, had := t.standing[id]
	if had {
		t.counts[previous.outcome]--
		t.samples[previous.outcome] = slices.DeleteFunc(t.samples[previous.outcome], func(s sample) bool { return s.id == id })
		delete(t.standing, id)
		if previous.outcome == outcome {
			repeats = int(previous.attempts) + 1
		}
		if previous.unreadable {
			t.unreadable--
		}
	}
	switch {
	case outcome.Removed():
		t.removed++
	case outcome == reap.Gone || outcome == reap.NotDue:
		return 0, false
	default:
		unreadable := outcome == reap.Unknown && result.Verdict.Cause == rule.Unreadable
		t.standing[id] = standing{outcome, int32(repeats), unreadable}
		t.counts[outcome]++
		if unreadable {
			t.unreadable, t.lookupErr = t.unreadable+1, result.Verdict.Err
		}
	}
	if sampled = len(t.samples[outcome]) < samplesPerOutcome; sampled {
		t.samples[outcome] = append(t.samples[outcome], sample{id, kube.Clip(result.Reason(), maxSampleReason)})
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

// problem returns what is wrong among the outcomes. A nil *tally has none.
func (t *tally) problem() *Problem {
	switch {
	case t == nil:
	case t.counts[reap.Failed] > 0:
		return &Problem{v1.ReasonFailed, t.describe(reap.Failed, "could not be removed")}
	case t.unreadable > 0:
		return ProblemOf(t.lookupErr)
	}
	return nil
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
