package rule

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "7d": week, "7D": week, "P7D": week, "p1w": week,
		"1.5d": 36 * time.Hour, "2w3d": 17 * day, "30 days": 30 * day, "2hrs": 2 * time.Hour, "PT2H": 2 * time.Hour, "PT1M": time.Minute,
		"P1DT12H": 36 * time.Hour, " 1 hour 5 min ": 65 * time.Minute, ".5h": 30 * time.Minute, "250ms": 250 * time.Millisecond,
		"36525d": MaxDuration, "0.0000000001s": 1,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestParseDurationSaysWhyItRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"30": "needs a unit", "1h30": "needs a unit", "-1h": "negative", "1M": "minutes or months", "1H30M": "minutes or months",
		"1mo": "give days", "2 years": "give days", "P1M": "give days", "P1Y": "give days", "36526d": "100 years",
		"99999999999999999999d": "100 years", "1m1h": "largest first", "1h1h": "largest first", "5 fortnights": "not a unit", "1MS": "not a unit",
		"": "not a duration", "P": "not a duration", "PT": "not a duration", "h": "not a duration", "1,5d": "not a duration", "1e3s": "not a unit",
		"1.2.3d": "not a duration", "P1.2.3D": "not a duration", "+1h": "not a duration", strings.Repeat("1", 100) + "s": "not a duration",
	} {
		if got, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseDuration(%q) = %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestEverySpellingOfADurationAgrees(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		d, h, m, s := random.IntN(30000), random.IntN(24), random.IntN(60), random.IntN(60)
		want := time.Duration(d)*day + time.Duration(h)*time.Hour + time.Duration(m)*time.Minute + time.Duration(s)*time.Second
		for _, text := range []string{
			FormatDuration(want), want.String(), fmt.Sprintf("P%dDT%dH%dM%dS", d, h, m, s), fmt.Sprintf("%d days %d hrs %d min %d seconds", d, h, m, s),
		} {
			if got, err := ParseDuration(text); got != want || err != nil {
				t.Fatalf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
			}
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"0", "1h30m", "1.5d", "30 days", "P1DT2H", "1M", "-1s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		if d < 0 || d > MaxDuration || d == 0 && strings.ContainsAny(text, "123456789") {
			t.Fatalf("ParseDuration(%q) = %v", text, d)
		}
		if standard, err := time.ParseDuration(text); err == nil && (d-standard).Abs() > time.Microsecond {
			t.Fatalf("ParseDuration(%q) = %v, but Go reads %v", text, d, standard)
		}
		if again, err := ParseDuration(FormatDuration(d)); err != nil || again != d.Truncate(time.Millisecond) {
			t.Fatalf("%v was written %q and read back as %v, %v", d, FormatDuration(d), again, err)
		}
	})
}

func TestParseTime(t *testing.T) {
	for text, want := range map[string]string{
		"2027-01-31": "2027-01-31T00:00:00Z", "2027-01-31T180000Z": "2027-01-31T18:00:00Z", "2027-01-31t18:00:00z": "2027-01-31T18:00:00Z",
		"2027-01-31T18:00:00+02:00": "2027-01-31T16:00:00Z",
		"2027-02-30":                "no such time", "2027-13-01": "no such time", "31.01.2027": "not a time", "2027-01-31T18:00:00": "not a time",
		"0001-01-01T00:00:00Z": "never set", "1970-01-01": "never set",
	} {
		parsed, err := ParseTime(text)
		got := FormatTime(parsed)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("ParseTime(%q) gives %q; want %q", text, got, want)
		}
	}
}

func TestEverySpellingOfATimeAgrees(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 2000 {
		want := time.Unix(1e9+random.Int64N(1e10), 0)
		zone := time.FixedZone("", (random.IntN(96)-48)*900)
		for _, text := range []string{want.UTC().Format(LabelTimeLayout), want.In(zone).Format(time.RFC3339)} {
			if got, err := ParseTime(text); err != nil || !got.Equal(want) {
				t.Fatalf("ParseTime(%q) = %v, %v; want %v", text, got, err, want)
			}
		}
	}
}
