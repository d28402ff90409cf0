package main

import (
	"cmp"
	"fmt"
	"log"
	"math"
	"slices"
	"strings"
	"time"
)

// The units of the table.
type (
	mebibytes float64
	byteCount float64
	percent   float64
	perSecond float64
	ratio     float64
	number    float64
	span      time.Duration
)

func (v mebibytes) String() string { return number(v).String() + " MiB" }
func (v byteCount) String() string { return number(v).String() + " bytes" }
func (v percent) String() string   { return number(v).String() + "%" }
func (v perSecond) String() string { return number(v).String() + " a second" }
func (v ratio) String() string     { return number(v).String() + " times" }

// String gives three significant digits, and all of a whole number.
func (v number) String() string {
	if math.Abs(float64(v)) < 100 {
		return fmt.Sprintf("%.3g", float64(v))
	}
	digits := fmt.Sprintf("%.0f", float64(v))
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func (v span) String() string {
	if d := time.Duration(v); d >= time.Second {
		return number(d.Seconds()).String() + " s"
	}
	return number(float64(v)/float64(time.Millisecond)).String() + " ms"
}

func rate(count int, took time.Duration) perSecond { return perSecond(float64(count) / took.Seconds()) }

func percentile(samples []time.Duration, p int) span {
	slices.Sort(samples)
	return span(samples[(len(samples)*p+99)/100-1])
}

type quantity interface {
	cmp.Ordered
	fmt.Stringer
}

// line is one measure. Only a line with a target says whether it is met.
type line struct {
	measured, floor, target, met string
}

func plain(measured fmt.Stringer) line { return line{measured: measured.String()} }

func atMost[Q quantity](measured, target Q) line {
	return judged(measured, "at most "+target.String(), measured <= target)
}

func atLeast[Q quantity](measured, target Q) line {
	return judged(measured, "at least "+target.String(), measured >= target)
}

func judged(measured fmt.Stringer, target string, met bool) line {
	l := line{measured: measured.String(), target: target, met: "**no**"}
	if met {
		l.met = "yes"
	}
	return l
}

func (l line) beside(floor fmt.Stringer) line {
	l.floor = floor.String()
	return l
}

// table gathers the lines of all rows, and logs each as it comes.
type table struct {
	// row is the one under way.
	row   string
	lines []string
}

func (t *table) add(measure string, l line) {
	text := "| " + strings.Join([]string{t.row, measure, l.measured, l.floor, l.target, l.met}, " | ") + " |\n"
	t.lines = append(t.lines, text)
	log.Print(text)
}

func (t *table) String() string {
	return "| Row | Measure | Winnow | Floor | Target | Met |\n|---|---|---|---|---|---|\n" + strings.Join(t.lines, "")
}
