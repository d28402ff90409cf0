package harness

import (
	"context"
	"slices"
	"strconv"
	"strings"
)

// Metric scrapes the server, and adds up the series of one name whose labels
// include all of those given, each written as kind="Job". It also returns how
// many series that was.
func (s *Server) Metric(ctx context.Context, name string, labels ...string) (sum float64, series int, err error) {
	text, err := HTTPGet(ctx, s.MetricsURL+"/metrics")
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") ||
			slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		fields := strings.Fields(line)
		value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
		if err != nil {
			return 0, 0, err
		}
		sum, series = sum+value, series+1
	}
	return sum, series, err
}
