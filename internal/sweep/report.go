package sweep

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/reap"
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
