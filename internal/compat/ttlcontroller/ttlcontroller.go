// Package ttlcontroller reads the annotations of k8s-ttl-controller.
package ttlcontroller

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/winnow-dev/winnow/internal/compat/mark"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
)

// The annotations.
const (
	TTL         = "k8s-ttl-controller.twin.sh/ttl"
	RefreshedAt = "k8s-ttl-controller.twin.sh/refreshed-at"
)

// Marks is the Condition that applies the annotations.
type Marks struct {
	// Resources are the plural names of the kinds to clean. Empty means all.
	Resources []string
}

// Needs implements rule.Condition.
func (Marks) Needs(*kube.Resource) rule.Needs { return rule.Needs{} }

// Judge implements rule.Condition.
func (m Marks) Judge(_ context.Context, in *rule.Input) rule.Verdict {
	o := in.Object
	text, marked := o.Annotations[TTL]
	if !marked || mark.Copied(o) || len(m.Resources) > 0 && !slices.Contains(m.Resources, o.Resource.Resource) {
		return mark.None()
	}
	ttl, err := str2duration.ParseDuration(text)
	switch {
	case err != nil:
		return mark.Bad("annotations", TTL, text, errors.New("not a duration; write one such as 90s, 1h30m, 1.5d or 1w2d"))
	case ttl < 0:
		return mark.Bad("annotations", TTL, text, errors.New("a duration cannot be negative; use 0 for now"))
	}
	start := o.CreationTimestamp.Time
	if refreshed, ok := o.Annotations[RefreshedAt]; ok {
		if start, ok = mark.ParseTime(refreshed, time.RFC3339); !ok {
			return mark.Bad("annotations", RefreshedAt, refreshed, errors.New("not a time; write one such as 2027-01-31T18:00:00Z"))
		}
	}
	v := mark.After(start, ttl, TTL+" "+text)
	v.Propagation = mark.ServerPropagation(o)
	return v
}
