package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/cli/forecast"
	"github.com/winnow-dev/winnow/internal/cli/view"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
)

// orNone keeps an empty cell from shifting the columns that awk and cut see.
func orNone(text string) string { return cmp.Or(text, "-") }

func (s *session) printItems(out *view.Printer, items []*forecast.Item, withPolicy bool) {
	header := []string{"NAMESPACE", "OBJECT", "STATE", "GOES"}
	if s.format == view.Wide {
		header = append(header, "AT", "ACTION")
	}
	if withPolicy {
		header = append(header, "RULE")
	}
	out.Table("", append(header, "WHY"), view.Map(items, func(item *forecast.Item) []view.Cell {
		row := append(view.Cells(orNone(item.Namespace), objectName(item.Resource, item.Name)),
			stateStyle(item.State).Text(item.State.String()), view.Plain.Text(s.goes(item)))
		if s.format == view.Wide {
			row = append(row, view.Cells(rule.FormatTime(item.At), string(actionOf(item.Policy.Rule)))...)
		}
		if withPolicy {
			row = append(row, view.Plain.Text(item.Policy.Rule.Source.String()))
		}
		return append(row, view.Plain.Text(reasonOf(item)))
	}))
}

func (s *session) goes(item *forecast.Item) string {
	if item.AtLatest {
		return "with" + s.until(item.At)
	}
	return s.until(item.At)
}

func actionOf(r *rule.Rule) v1.Action { return cmp.Or(r.Action, v1.ActionDelete) }

func reasonOf(item *forecast.Item) string {
	reason := item.Reason
	if len(item.Entries()) > 1 {
		reason += "; so too " + kube.Clip(strings.Join(entryKeys(item.Entries()[1:]), ", "), 200)
	}
	if item.Noticed {
		reason += "; notice given"
	}
	return reason
}

func entryKeys(entries []rule.Entry) (keys []string) {
	for _, entry := range entries {
		keys = append(keys, entry.Key)
	}
	return keys
}

func stateStyle(state forecast.State) view.Style {
	switch state {
	case forecast.Due:
		return view.Red
	case forecast.Pending, forecast.Unknown:
		return view.Yellow
	case forecast.Spared:
		return view.Green
	}
	return view.Plain
}

func stateWord(state forecast.State, count int) string {
	if state == forecast.Stays && count != 1 {
		return "stay"
	}
	return strings.ToLower(state.String())
}

func summarise(plan *forecast.Plan) string {
	parts := []string{fmt.Sprint(plan.Count(forecast.Due), " due")}
	for _, state := range []forecast.State{forecast.Pending, forecast.Later, forecast.Spared, forecast.Unknown, forecast.Stays} {
		if n := plan.Count(state); n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", stateWord(state, n)))
		}
	}
	return fmt.Sprintf("%s: %s.", view.Count(plan.Scanned, "object"), strings.Join(parts, ", "))
}

func example(g *forecast.Group) string {
	text := objectName(g.Example.Resource, g.Example.Name) + ": " + g.Example.Reason
	if g.Count > 1 {
		return "such as " + text
	}
	return text
}

// planNotes says what else stands between a verdict and a removal.
func planNotes(plan *forecast.Plan) []string {
	r := plan.Policy.Rule
	notes := slices.Clone(plan.Notes)
	if plan.Count(forecast.Pending) > 0 {
		notes = append(notes, fmt.Sprintf("What is pending goes once its conditions have held for %s (when.for).", rule.FormatDuration(r.For)))
	}
	if delay := plan.RateDelay(); delay > 0 && !plan.Halts {
		notes = append(notes, fmt.Sprintf("limits.rate allows %d per %s, so the last of those due waits %s.", r.Rate.Count, rule.FormatDuration(r.Rate.Per), rule.FormatDuration(delay)))
	}
	if idle := plan.Policy.Idle(); idle != "" {
		notes = append(notes, "The policy is "+idle+", and removes nothing as it stands.")
	}
	return notes
}

// plansReport is the head of a list of itemReports.
type plansReport struct {
	view.Header
	At    time.Time    `json:"at"`
	Rules []planReport `json:"rules"`
}

type planReport struct {
	Rule    string `json:"rule"`
	Scanned int    `json:"scanned"`
	Due     int    `json:"due"`
	Pending int    `json:"pending"`
	Later   int    `json:"later"`
	Spared  int    `json:"spared"`
	Unknown int    `json:"unknown"`
	Stays   int    `json:"stays"`
	// Reasons count the objects that do not go.
	Reasons []groupReport `json:"reasons,omitempty"`
	Halts   bool          `json:"halts"`
	Notes   []string      `json:"notes,omitempty"`
	Errors  []string      `json:"errors,omitempty"`
}

type groupReport struct {
	State   forecast.State `json:"state"`
	Cause   rule.Cause     `json:"cause"`
	Count   int            `json:"count"`
	Example itemReport     `json:"example"`
}

type itemReport struct {
	objectReport
	Rule     string         `json:"rule"`
	Action   v1.Action      `json:"action"`
	State    forecast.State `json:"state"`
	At       time.Time      `json:"at,omitzero"`
	AtLatest bool           `json:"atLatest,omitempty"`
	Noticed  bool           `json:"noticed,omitempty"`
	Reason   string         `json:"reason"`
	// Entries are the keys that Prune removes. Their values may be a Secret's.
	Entries []string `json:"entries,omitempty"`
}

func reportItem(item *forecast.Item) itemReport {
	r := item.Policy.Rule
	return itemReport{
		objectReport: reportObject(item.Ref), Rule: r.Source.String(), Action: actionOf(r), State: item.State,
		At: stamp(item.At), AtLatest: item.AtLatest, Noticed: item.Noticed, Reason: item.Reason, Entries: entryKeys(item.Entries()),
	}
}

func reportPlans(kind string, at time.Time, plans []*forecast.Plan) plansReport {
	all := plansReport{Header: view.NewHeader(kind), At: stamp(at), Rules: []planReport{}}
	for _, plan := range plans {
		report := planReport{
			Rule: plan.Policy.Rule.Source.String(), Scanned: plan.Scanned, Halts: plan.Halts, Notes: planNotes(plan),
			Due: plan.Count(forecast.Due), Pending: plan.Count(forecast.Pending), Later: plan.Count(forecast.Later),
			Spared: plan.Count(forecast.Spared), Unknown: plan.Count(forecast.Unknown), Stays: plan.Count(forecast.Stays),
		}
		for _, g := range plan.Groups {
			report.Reasons = append(report.Reasons, groupReport{g.State, g.Cause, g.Count, reportItem(g.Example)})
		}
		if plan.Halt != "" {
			report.Notes = append(report.Notes, plan.Halt)
		}
		for _, err := range plan.Errors {
			report.Errors = append(report.Errors, err.Error())
		}
		all.Rules = append(all.Rules, report)
	}
	return all
}
