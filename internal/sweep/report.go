package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/reap"
	"github.com/winnow-dev/winnow/pkg/metrics"
)

// WouldHalt begins the message of a dry run that passed limits.haltAbove, and goes on all the same.
const WouldHalt = "A real run would halt: "

// State is what a runner must know of the one before it.
type State struct {
	// NextRun is the scheduled pass that has not yet ended. Zero starts the schedule from now.
	NextRun time.Time
	// HandledRun is the last run token whose pass has ended.
	HandledRun   string
	TotalDeleted int64
	LastRun      *v1.Run
	Window       reap.Window
	// Halted says why the rule is halted, if it is.
	Halted string
}

// Report is where a runner stands.
type Report struct {
	State
	// Probed is false until the runner has first looked at the cluster.
	Probed bool
	// Passing is true while a pass is under way.
	Passing bool
	// Problem is nil if the rule is doing all that it should.
	Problem *Problem
	// Notes tell of things that are no fault of the rule, such as objects that could not be judged.
	Notes       []string
	DryRun      bool
	LastSuccess time.Time
}

// Problem is something that stands in a rule's way.
type Problem struct {
	// Reason is one of the reasons of the Ready condition.
	Reason  string
	Message string
}

// ProblemOf sorts an error by who can fix it, and says how.
func ProblemOf(err error) *Problem {
	var (
		notFound  *kube.KindNotFoundError
		forbidden *kube.ForbiddenError
	)
	switch {
	case errors.As(err, &notFound):
		return &Problem{v1.ReasonKindNotFound, err.Error() + ". The policy takes it up as soon as it is installed."}
	case errors.As(err, &forbidden), apierrors.IsForbidden(err):
		return &Problem{v1.ReasonForbidden, err.Error() + ". Grant it to the controller with the chart's rbac.extraResources, " +
			`or with a ClusterRole labelled winnow.dev/aggregate-to-controller: "true".`}
	case apierrors.IsBadRequest(err):
		return &Problem{v1.ReasonInvalid, err.Error()}
	}
	return &Problem{v1.ReasonUnavailable, err.Error() + ". This is retried."}
}

// Report returns where the runner stands.
func (r *Runner) Report() Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := Report{State: r.state, Probed: r.probed, Passing: r.passing, DryRun: r.dryRun, LastSuccess: r.lastSuccess, Problem: r.problem()}
	if r.last != nil {
		report.LastRun = r.last.run()
	}
	t := r.current
	if r.last != nil && r.continuous() {
		t = r.last
	}
	report.Notes = slices.DeleteFunc([]string{
		t.describe(reap.Unknown, "could not be judged"),
		t.describe(reap.Blocked, "cannot be evicted yet"),
	}, func(note string) bool { return note == "" })
	if n := t.counts[due]; n > 0 && r.rule.Rate != nil {
		report.Notes = append(report.Notes, fmt.Sprintf("%d wait for limits.rate", n))
	}
	if time.Since(r.echoAt) < echoMemory {
		report.Notes = append(report.Notes, r.echoNote)
	}
	return report
}

func (r *Runner) problem() *Problem {
	if r.state.Halted != "" {
		return &Problem{v1.ReasonHalted, r.state.Halted}
	}
	if r.obstacle != nil {
		return r.obstacle
	}
	for _, t := range r.sortedTracks() {
		if err := t.watchError(); err != nil {
			return ProblemOf(err)
		}
	}
	if run := r.state.LastRun; r.last == nil && !r.continuous() && run != nil && run.Failed > 0 {
		return &Problem{v1.ReasonFailed, fmt.Sprintf("%d could not be removed in the last run; see status.lastRun.samples", run.Failed)}
	}
	return cmp.Or(r.passProblem, r.current.problem(), r.last.problem())
}

// Metrics returns the runner's gauges.
func (r *Runner) Metrics() metrics.RuleState {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := metrics.RuleState{Ready: r.problem() == nil, Due: r.current.dueNow(), Pending: r.current.counts[pending], LastSuccess: r.lastSuccess}
	if r.last != nil {
		// A pass under way has not yet met them all.
		state.Pending = r.last.counts[pending]
	}
	for _, t := range r.tracks {
		state.Queued += int64(t.queued())
	}
	return state
}
