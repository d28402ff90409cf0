package rule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func mustSchedule(t testing.TB, text, zoneName string) *Schedule {
	t.Helper()
	zone, err := LoadZone(zoneName)
	if err != nil {
		t.Fatal(err)
	}
	s, err := ParseSchedule(text, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestScheduleNext(t *testing.T) {
	for name, tc := range map[string]struct {
		schedule, zone, from string
		want                 []string
	}{
		"zone":           {"@daily", "Asia/Kolkata", "2027-01-01T00:00:00Z", []string{"2027-01-01T18:30:00Z", "2027-01-02T18:30:00Z"}},
		"every":          {"@every 1d", "", "2027-01-01T00:00:00Z", []string{"2027-01-02T00:00:00Z"}},
		"day or weekday": {"0 0 13 * FRI", "", "2027-01-07T00:00:00Z", []string{"2027-01-08T00:00:00Z", "2027-01-13T00:00:00Z"}},
		"leap day":       {"0 0 29 2 *", "Europe/Berlin", "2096-03-01T00:00:00Z", []string{"2104-02-28T23:00:00Z"}},
		"skipped hour":   {"30 2 * * *", "Europe/Berlin", "2027-03-27T12:00:00Z", []string{"2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"}},
		"repeated hour":  {"30 2 * * *", "Europe/Berlin", "2027-10-30T12:00:00Z", []string{"2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"}},
		"hourly through the repeated hour": {
			"30 * * * *", "Europe/Berlin", "2027-10-31T00:00:00Z", []string{"2027-10-31T00:30:00Z", "2027-10-31T01:30:00Z", "2027-10-31T02:30:00Z"},
		},
	} {
		s, at := mustSchedule(t, tc.schedule, tc.zone), mustTime(t, tc.from)
		var got []string
		for range tc.want {
			at = s.Next(at)
			got = append(got, FormatTime(at))
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v; want %v", name, got, tc.want)
		}
	}
}

func TestADailyScheduleRunsOnceEveryDay(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for _, zone := range []string{"America/New_York", "Europe/London", "Australia/Lord_Howe", "America/Santiago", "Africa/Casablanca"} {
		for range 8 {
			text := fmt.Sprintf("%d %d * * *", random.IntN(60), random.IntN(4))
			s := mustSchedule(t, text, zone)
			at := s.Next(time.Date(2027+random.IntN(30), 1, 1, 0, 0, 0, 0, time.UTC))
			for range 400 {
				next := s.Next(at)
				if got, want := next.In(s.zone).Format(time.DateOnly), at.In(s.zone).Add(12*time.Hour).AddDate(0, 0, 1).Format(time.DateOnly); got != want {
					t.Fatalf("%q in %s: after %v comes %v", text, zone, at.In(s.zone), next.In(s.zone))
				}
				at = next
			}
		}
	}
}

func TestBadSchedules(t *testing.T) {
	for text, want := range map[string]string{
		"every night": "minute, hour, day", "0 0 * *": "minute, hour, day", "0 0 0 * * *": "minute, hour, day", "61 * * * *": "minute, hour, day",
		"TZ=UTC": "timeZone", "CRON_TZ=Europe/Berlin 0 0 * * *": "timeZone", "0 0 30 2 *": "never fires", "@every 10ms": "at least 1s",
		"@every 1M": "minutes or months", "@reboot": "minute, hour, day", strings.Repeat("1,", 500) + "1 * * * *": "at most",
	} {
		if _, err := ParseSchedule(text, time.UTC); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseSchedule(%q) = %v; want an error with %q", text, err, want)
		}
	}
	for _, zone := range []string{"Local", "Mars/Olympus", "../etc/passwd", "+02:00"} {
		if _, err := LoadZone(zone); err == nil {
			t.Errorf("LoadZone(%q) succeeded", zone)
		}
	}
}

func TestMissedRuns(t *testing.T) {
	first := mustTime(t, "2020-01-01T03:00:00Z")
	for _, tc := range []struct {
		schedule, now string
		deadline      time.Duration
		want          bool
	}{
		{"0 3 * * *", "2020-01-01T02:59:59Z", 0, false},
		{"0 3 * * *", "2020-01-01T03:00:03Z", time.Minute, true},
		{"0 3 * * *", "2027-01-01T12:00:00Z", 0, true},
		{"0 3 * * *", "2027-01-01T12:00:00Z", time.Hour, false},
		{"0 3 * * *", "2027-01-01T03:30:00Z", time.Hour, true},
		{"@every 1d", "2027-01-01T03:30:00Z", time.Hour, true},
		{"@every 1d", "2027-01-01T04:30:00Z", time.Hour, false},
	} {
		s := mustSchedule(t, tc.schedule, "")
		s.StartingDeadline = tc.deadline
		if got := s.MayStart(first, mustTime(t, tc.now)); got != tc.want {
			t.Errorf("%+v: got %v", tc, got)
		}
	}
}

func FuzzParseSchedule(f *testing.F) {
	for _, seed := range []string{"*/5 1-3 * JAN MON", "@daily", "@every 30s", "TZ=", "0 0 29 2 *"} {
		f.Add(seed, uint32(0))
	}
	zone, _ := LoadZone("America/Santiago")
	f.Fuzz(func(t *testing.T, text string, seconds uint32) {
		if s, err := ParseSchedule(text, zone); err == nil {
			if from := now.Add(time.Duration(seconds) * time.Second); !s.Next(from).After(from) {
				t.Fatalf("%q: the run after %v is %v", text, from, s.Next(from))
			}
		}
	})
}
