package rule

import (
	"context"
	"errors"
	"strings"
	"time"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/expr"
	"github.com/winnow-dev/winnow/internal/kube"
)

var errNoCreation = errors.New("the object has no creationTimestamp")

// origin is the moment that an object's age is counted from.
type origin struct {
	since   v1.Since
	program *expr.Program // takes the place of since
}

func (o origin) needs() Needs {
	return programNeeds(o.program).Or(Needs{Body: o.since == v1.SinceFinished})
}

// at returns errUnfinished if the moment has not come.
func (o origin) at(ctx context.Context, in *Input) (time.Time, error) {
	switch {
	case o.program != nil:
		t, err := evaluate(ctx, in, o.program, (*expr.Program).Time)
		if err == nil && isUnset(t) {
			err = errors.New("sinceExpression gives a time that was never set")
		}
		return t, err
	case o.since == v1.SinceFinished:
		return finishedAt(in.Object)
	case o.since == v1.SinceUpdated:
		return updatedAt(in.Object)
	case in.Object.CreationTimestamp.IsZero():
		return time.Time{}, errNoCreation
	}
	return in.Object.CreationTimestamp.Time, nil
}

func (o origin) describe(obj *kube.Object, t time.Time) string {
	switch {
	case o.program == nil:
		return strings.ToLower(string(o.since)) + " " + FormatTime(t)
	case obj.Resource.Is(kube.SecretKind):
		return "by sinceExpression"
	}
	return "since " + FormatTime(t)
}

func updatedAt(obj *kube.Object) (time.Time, error) {
	var newest time.Time
	for _, entry := range obj.ManagedFields {
		if entry.Subresource != "status" && entry.Manager != kube.FieldManager && entry.Time != nil && entry.Time.After(newest) {
			newest = entry.Time.Time
		}
	}
	if newest.IsZero() {
		return newest, errors.New("no managedFields entry says when the object was updated")
	}
	return newest, nil
}

// age is due a fixed time after an origin.
type age struct {
	origin
	olderThan time.Duration
	prefix    string
}

func newAge(o origin, olderThan time.Duration) *age {
	return &age{origin: o, olderThan: olderThan, prefix: "older than " + FormatDuration(olderThan) + " ("}
}

func (a *age) Needs(*kube.Resource) Needs { return a.needs() }

func (a *age) Judge(ctx context.Context, in *Input) Verdict {
	t, err := a.at(ctx, in)
	switch {
	case errors.Is(err, errUnfinished):
		return KeepBecause(NoMatch, err.Error())
	case err != nil:
		return doubtOf(err)
	}
	return DueAt(t.Add(a.olderThan), a.prefix+a.describe(in.Object, t)+")")
}
