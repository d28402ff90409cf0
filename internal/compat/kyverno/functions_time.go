package kyverno

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/winnow-dev/winnow/internal/compat/jmes"
)

func formatTime(t time.Time) string { return t.Format(time.RFC3339) }

func toCron(t time.Time) string {
	return fmt.Sprintf("%d %d %d %d %d", t.Minute(), t.Hour(), t.Day(), t.Month(), t.Weekday())
}

// onTimes declares a function of RFC 3339 times.
func onTimes(name, signature string, call func(t []time.Time) any) jmes.Function {
	return onText(name, signature, func(s []string) (_ any, err error) {
		times := make([]time.Time, len(s))
		for i := range s {
			if times[i], err = time.Parse(time.RFC3339, s[i]); err != nil {
				return nil, err
			}
		}
		return call(times), nil
	})
}

// moving declares a function of a time and a duration.
func moving(name string, move func(time.Time, time.Duration) time.Time) jmes.Function {
	return onText(name, "ss", func(s []string) (any, error) {
		t, timeErr := time.Parse(time.RFC3339, s[0])
		d, durationErr := time.ParseDuration(s[1])
		return formatTime(move(t, d)), cmp.Or(timeErr, durationErr)
	})
}

func timeFunctions(zone *time.Location) []jmes.Function {
	since := function("time_since", "sss", nil)
	since.Call = func(now time.Time, args []any) (any, error) {
		s := asTexts(args)
		layout := cmp.Or(s[0], time.RFC3339)
		from, err := time.Parse(layout, s[1])
		if err == nil && s[2] != "" {
			now, err = time.Parse(layout, s[2])
		}
		return now.Sub(from).String(), err
	}
	return []jmes.Function{
		since,
		{Name: "time_now", Call: func(now time.Time, _ []any) (any, error) { return formatTime(now.In(zone)), nil }},
		{Name: "time_now_utc", Call: func(now time.Time, _ []any) (any, error) { return formatTime(now.UTC()), nil }},
		moving("time_add", time.Time.Add),
		moving("time_truncate", time.Time.Truncate),
		onText("time_parse", "ss", func(s []string) (any, error) {
			if _, err := strconv.ParseInt(s[0], 10, 64); err == nil {
				seconds, err := strconv.ParseInt(s[1], 10, 64)
				return formatTime(time.Unix(seconds, 0).UTC()), err
			}
			t, err := time.Parse(s[0], s[1])
			return formatTime(t), err
		}),
		onTimes("time_diff", "ss", func(t []time.Time) any { return t[1].Sub(t[0]).String() }),
		onTimes("time_utc", "s", func(t []time.Time) any { return formatTime(t[0].UTC()) }),
		onTimes("time_before", "ss", func(t []time.Time) any { return t[0].Before(t[1]) }),
		onTimes("time_after", "ss", func(t []time.Time) any { return t[0].After(t[1]) }),
		onTimes("time_between", "sss", func(t []time.Time) any { return t[0].After(t[1]) && t[0].Before(t[2]) }),
		onTimes("time_to_cron", "s", func(t []time.Time) any { return toCron(t[0]) }),
	}
}
