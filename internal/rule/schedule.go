package rule

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files

	cron "github.com/netresearch/go-cron"
)

const (
	maxScheduleText = 256
	everyHour       = 1<<24 - 1
)

// Schedule says when a rule's passes start.
type Schedule struct {
	// StartingDeadline is how late a missed run may start. Zero means no limit.
	StartingDeadline time.Duration

	every time.Duration
	spec  *cron.SpecSchedule
	zone  *time.Location
}

// LoadZone reads an IANA zone name; an empty one is UTC.
func LoadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	// Local would mean one thing in the webhook and another in the controller.
	if err != nil || name == "Local" {
		return nil, errors.New("not an IANA time zone; write one such as Europe/Berlin or UTC")
	}
	return zone, nil
}

// ParseSchedule reads five-field cron, a descriptor such as @daily, or @every with a duration.
func ParseSchedule(text string, zone *time.Location) (*Schedule, error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "TZ=") {
		return nil, errors.New("put the zone in timeZone, not in the schedule")
	}
	if period, ok := strings.CutPrefix(text, "@every"); ok {
		every, err := ParseDuration(period)
		if err != nil {
			return nil, fmt.Errorf("@every: %w", err)
		}
		if every < time.Second {
			return nil, errors.New("@every takes at least 1s")
		}
		return &Schedule{every: every}, nil
	}
	return ParseCron(text, zone, cron.Minute|cron.Hour|cron.Dom|cron.Month|cron.Dow|cron.Descriptor)
}

// ParseCron reads a calendar schedule with the given fields. As in a CronJob, a
// day matches if either its day of month or its day of week does.
func ParseCron(text string, zone *time.Location, fields cron.ParseOption) (*Schedule, error) {
	const hint = `write minute, hour, day, month and weekday, such as "0 3 * * *", or @daily, or @every 30s`
	if len(text) > maxScheduleText {
		return nil, fmt.Errorf("a schedule has at most %d characters", maxScheduleText)
	}
	parser, err := cron.TryNewParser(fields | cron.DowOrDom)
	if err != nil {
		return nil, err
	}
	// Eight years can pass between two leap days.
	parsed, err := parser.WithMaxSearchYears(9).Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, hint)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, errors.New("not a schedule; " + hint)
	}
	spec.Location = time.UTC
	firstYear := 2001
	if len(spec.Year) > 0 {
		firstYear, spec.MaxSearchYears = slices.Min(slices.Collect(maps.Keys(spec.Year))), 130
	}
	if spec.Next(time.Date(firstYear, 1, 1, 0, 0, -1, 0, time.UTC)).IsZero() {
		return nil, errors.New("the schedule never fires, because that date does not exist")
	}
	return &Schedule{spec: spec, zone: zone}, nil
}

// Next returns the first run after t. A run in an hour that daylight saving
// skips happens when the clocks change. A run in an hour that is repeated
// happens once, unless the schedule runs every hour.
func (s *Schedule) Next(t time.Time) time.Time {
	if s.spec == nil {
		return t.Truncate(time.Second).Add(s.every)
	}
	// Between two changes of the clocks, wall time is UTC plus a constant.
	hourly := s.spec.Hour&everyHour == everyHour
	for from := t.In(s.zone); ; {
		_, offset := from.Zone()
		shift := time.Duration(offset) * time.Second
		start, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			// Past the last listed change, Go ends every year after 365 days.
			end = from.Add(day)
		}
		after := t.UTC().Add(shift)
		if !start.IsZero() {
			// Wall time before the last change is dealt with, whichever way the clocks went.
			_, before := start.Add(-time.Second).Zone()
			reached := start.UTC().Add(time.Duration(before)*time.Second - time.Nanosecond)
			if hourly {
				reached = start.UTC().Add(shift - time.Nanosecond)
			}
			if t.Before(start) || reached.After(after) {
				after = reached
			}
		}
		wall := s.spec.Next(after)
		if wall.IsZero() {
			return t.Add(MaxDuration)
		}
		if next := later(wall.Add(-shift), start); end.IsZero() || next.Before(end) {
			return next.UTC()
		}
		from = end
	}
}

// MayStart reports whether a pass is wanted now, given that the run at first
// has not happened. Missed runs collapse into one, which is as late as the newest of them.
func (s *Schedule) MayStart(first, now time.Time) bool {
	earliest := now.Add(-s.StartingDeadline)
	switch {
	case first.After(now):
		return false
	case s.StartingDeadline == 0 || !first.Before(earliest):
		return true
	case s.spec == nil:
		return now.Sub(first)%s.every <= s.StartingDeadline
	}
	return !s.Next(earliest.Add(-time.Nanosecond)).After(now)
}
