package rule

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
	// MaxDuration is 100 years.
	MaxDuration = 36525 * day
	// maxTimeText is more than any real duration or timestamp takes.
	maxTimeText = 64
)

var (
	durationTerm = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+) *([A-Za-z]*) *`)
	isoDuration  = regexp.MustCompile(`^P(?:([\d.]+)Y)?(?:([\d.]+)M)?(?:([\d.]+)W)?(?:([\d.]+)D)?(?:T(?:([\d.]+)H)?(?:([\d.]+)M)?(?:([\d.]+)S)?)?$`)

	errNotDuration = errors.New("not a duration; write one such as 90s, 1h30m, 7d or 2w3d")
	errCalendar    = errors.New("months and years vary in length; give days, such as 30d or 365d")
)

// ParseDuration reads 90s, 1h30m, 1.5d, 2w3d, "30 days", 2hrs, 7D, P7D or PT2H.
// It refuses, with the reason, whatever could be read in two ways.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	switch {
	case text == "0":
		return 0, nil
	case text == "" || len(text) > maxTimeText:
		return 0, errNotDuration
	case strings.HasPrefix(text, "-"):
		return 0, errors.New("a duration cannot be negative; use 0 for now")
	case text[0] == 'P' || text[0] == 'p':
		var err error
		if text, err = fromISO(strings.ToUpper(text)); err != nil {
			return 0, err
		}
	}

	// Most marks are as plain as 7d, and a pass reads every one.
	if count, err := strconv.ParseUint(text[:len(text)-1], 10, 12); err == nil && strings.ContainsAny(text[len(text)-1:], "smhdw") {
		unit, _ := durationUnit("", text[len(text)-1:])
		return time.Duration(count) * unit, nil
	}
	total, previous := new(big.Rat), MaxDuration
	for text != "" {
		term := durationTerm.FindStringSubmatch(text)
		if term == nil {
			return 0, errNotDuration
		}
		text = text[len(term[0]):]
		if term[2] == "" && text != "" {
			return 0, errNotDuration
		}
		unit, err := durationUnit(term[1], term[2])
		if err != nil {
			return 0, err
		}
		if unit >= previous {
			return 0, errors.New("give each unit once, largest first, such as 1d12h")
		}
		previous = unit
		count, _ := new(big.Rat).SetString(term[1])
		total.Add(total, count.Mul(count, big.NewRat(int64(unit), 1)))
	}
	if total.Cmp(big.NewRat(int64(MaxDuration), 1)) > 0 {
		return 0, errors.New("a duration cannot be over 100 years")
	}
	// Rounding up keeps a tiny duration from turning into "now".
	nanos, rest := new(big.Int).QuoRem(total.Num(), total.Denom(), new(big.Int))
	return time.Duration(nanos.Int64() + int64(rest.Sign())), nil
}

func durationUnit(number, name string) (time.Duration, error) {
	if name == "M" {
		return 0, fmt.Errorf("%sM could mean minutes or months; write %[1]sm for minutes, or give days", number)
	}
	switch strings.ToLower(name) {
	case "":
		return 0, fmt.Errorf("%s needs a unit, such as %[1]ss, %[1]sm, %[1]sh or %[1]sd", number)
	case "ms":
		if name == "ms" {
			return time.Millisecond, nil
		}
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return day, nil
	case "w", "wk", "wks", "week", "weeks":
		return week, nil
	case "mo", "mos", "mon", "month", "months", "y", "yr", "yrs", "year", "years":
		return 0, errCalendar
	}
	return 0, fmt.Errorf("%q is not a unit; use s, m, h, d or w", name)
}

// fromISO rewrites an ISO 8601 duration in the short form.
func fromISO(text string) (string, error) {
	parts := isoDuration.FindStringSubmatch(text)
	if parts == nil || text == "P" || strings.HasSuffix(text, "T") {
		return "", errNotDuration
	}
	if parts[1] != "" || parts[2] != "" {
		return "", errCalendar
	}
	var short strings.Builder
	for i, unit := range []string{"w", "d", "h", "m", "s"} {
		if number := parts[3+i]; number != "" {
			short.WriteString(number + unit)
		}
	}
	return short.String(), nil
}

// FormatDuration writes a duration so that ParseDuration reads it back, to the millisecond.
func FormatDuration(d time.Duration) string {
	var out strings.Builder
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}, {time.Millisecond, "ms"}} {
		if n := d / unit.size; n > 0 {
			fmt.Fprintf(&out, "%d%s", n, unit.name)
			d %= unit.size
		}
	}
	if out.Len() == 0 {
		return "0s"
	}
	return out.String()
}

// LabelTimeLayout is a timestamp that is also a valid label value.
const LabelTimeLayout = "2006-01-02T150405Z"

// ParseTime reads a date (00:00 UTC), an RFC 3339 time or a LabelTimeLayout time.
func ParseTime(text string) (time.Time, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	for _, layout := range []string{time.DateOnly, time.RFC3339, LabelTimeLayout} {
		t, err := time.Parse(layout, text)
		var parseErr *time.ParseError
		switch {
		case err == nil && isUnset(t):
			return time.Time{}, errors.New("this looks like a time that was never set; give a real one")
		case err == nil:
			return t, nil
		case errors.As(err, &parseErr) && strings.HasSuffix(parseErr.Message, "out of range"):
			return time.Time{}, errors.New("no such time" + parseErr.Message)
		}
	}
	return time.Time{}, errors.New("not a time; write 2027-01-31, 2027-01-31T18:00:00Z, or in a label 2027-01-31T180000Z")
}

// isUnset recognises the zero times of Go and of Unix, in any zone. Programs
// write them by accident, and everything would be older than they are.
func isUnset(t time.Time) bool { return t.Unix() <= int64(day/time.Second) }

// FormatTime writes a time as reasons show it.
func FormatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
