package kyverno

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kube-openapi/pkg/validation/strfmt"

	"github.com/winnow-dev/winnow/internal/compat/mark"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
)

// The TTL label, and the annotation that says what becomes of dependents.
const (
	TTLLabel              = "cleanup.kyverno.io/ttl"
	PropagationAnnotation = "cleanup.kyverno.io/propagation-policy"
)

var errNotTTL = errors.New("not a duration or a time; write one such as 90s, 1h30m, 7d, 2027-01-31 or 2027-01-31T180000Z")

// Marks is the Condition that applies the TTL label.
type Marks struct{}

// Needs implements rule.Condition.
func (Marks) Needs(*kube.Resource) rule.Needs { return rule.Needs{} }

// Judge implements rule.Condition.
func (Marks) Judge(_ context.Context, in *rule.Input) rule.Verdict {
	o := in.Object
	text, marked := o.Labels[TTLLabel]
	if !marked || mark.Copied(o) {
		return mark.None()
	}
	var v rule.Verdict
	if at, ok := mark.ParseTime(text, rule.LabelTimeLayout, time.DateOnly); ok {
		v = rule.DueAt(at, TTLLabel+" "+text)
	} else if ttl, err := parseTTL(text); err == nil {
		v = mark.After(o.CreationTimestamp.Time, ttl, TTLLabel+" "+text)
	} else {
		return mark.Bad("labels", TTLLabel, text, err)
	}
	if v.Propagation = metav1.DeletionPropagation(o.Annotations[PropagationAnnotation]); !slices.Contains(propagations(), v.Propagation) {
		v.Propagation = mark.ServerPropagation(o)
	}
	return v
}

// parseTTL gives what Kyverno gives, but only if every character counted toward
// it. Kyverno skips what it does not know, and so reads 1y2d as two days.
func parseTTL(text string) (time.Duration, error) {
	if d, err := time.ParseDuration(text); err == nil && d >= 0 {
		return d, nil
	}
	rest, clock := strings.CutPrefix(text, "PT")
	rest, calendar := strings.CutPrefix(rest, "P")
	var total time.Duration
	for {
		number := leading(rest, unicode.IsDigit)
		name := leading(rest[len(number):], unicode.IsLetter)
		rest = rest[len(number)+len(name):]
		switch {
		case number != "" && name == "" && strings.HasPrefix(rest, "."):
			return 0, errors.New("Kyverno drops what comes before the point, and reads 1.5d as 5 days; use a smaller unit, such as 36h") //nolint:staticcheck // a name
		case number == "" || name == "":
			return 0, errNotTTL
		case name == "M" && !clock || name == "m" && calendar:
			return 0, fmt.Errorf("%s%s could mean minutes or months; write %[1]sm for minutes, or give days", number, name)
		}
		unit, err := strfmt.ParseDuration("1" + name)
		if err != nil {
			return 0, fmt.Errorf("%q is not a unit; use s, m, h, d or w", name)
		}
		count, err := strconv.ParseInt(number, 10, 64)
		if err != nil || count > int64((rule.MaxDuration-total)/unit) {
			return 0, mark.ErrTooLong
		}
		if total += time.Duration(count) * unit; rest == "" {
			return total, nil
		}
		rest = strings.TrimLeft(rest, "-_")
	}
}

func leading(text string, is func(rune) bool) string {
	return text[:len(text)-len(strings.TrimLeftFunc(text, func(r rune) bool { return r < unicode.MaxASCII && is(r) }))]
}
