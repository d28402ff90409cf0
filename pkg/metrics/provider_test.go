package metrics_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/winnow-dev/winnow/pkg/metrics"
)

func start(t *testing.T) (p *metrics.Provider, rules *metrics.Rules, scrape func() string) {
	t.Helper()
	p, err := metrics.NewProvider(t.Context(), metrics.Options{Prometheus: true})
	if err == nil {
		rules, err = metrics.NewRules(p.Meter())
	}
	if err != nil {
		t.Fatal(err)
	}
	return p, rules, func() string {
		w := httptest.NewRecorder()
		p.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return w.Body.String()
	}
}

func idle() metrics.RuleState { return metrics.RuleState{Ready: true, Due: 1} }

func TestSeriesGoWithTheLastRuleOfTheirName(t *testing.T) {
	_, rules, scrape := start(t)
	a, b := rules.Open("SweepPolicy", "p", idle), rules.Open("SweepPolicy", "p", idle)
	a.Deleted(t.Context(), "Job", time.Second)
	b.Deleted(t.Context(), "Job", time.Second)
	a.Close()
	if page := scrape(); !strings.Contains(page, `winnow_deletions_total{kind="Job",policy="p",source="SweepPolicy"} 2`) {
		t.Errorf("the shared counter is wrong:\n%s", page)
	}
	b.Close()
	if page := scrape(); strings.Contains(page, `policy="p"`) {
		t.Errorf("series are left:\n%s", page)
	}
}

func TestCountsOutlastShutdown(t *testing.T) {
	_, rules, scrape := start(t)
	stopping := make(chan struct{})
	rules.KeepCountsAfter(stopping)
	r := rules.Open("SweepPolicy", "p", idle)
	r.Failed("Job")
	close(stopping)
	r.Close()
	if page := scrape(); !strings.Contains(page, `winnow_failures_total{kind="Job",policy="p",source="SweepPolicy"} 1`) || strings.Contains(page, "winnow_policy_ready") {
		t.Errorf("want the counter and no gauge:\n%s", page)
	}
}

func TestManyPoliciesAreNotMerged(t *testing.T) {
	_, rules, scrape := start(t)
	const policies = 2100 // the SDK's default limit is 2000
	for i := range policies {
		rules.Open("SweepPolicy", fmt.Sprint("p", i), idle)
	}
	if got := strings.Count(scrape(), "winnow_policy_ready{policy="); got != policies {
		t.Errorf("got %d series", got)
	}
}

type answer int

func (a answer) RoundTrip(*http.Request) (*http.Response, error) {
	if a == 0 {
		return nil, http.ErrHandlerTimeout
	}
	return &http.Response{StatusCode: int(a)}, nil
}

func TestAPIRequestsAreCountedByVerbAndCode(t *testing.T) {
	p, _, scrape := start(t)
	for _, c := range []struct {
		method, query string
		answer        answer
		want          string
	}{
		{http.MethodGet, "labelSelector=watch%3Dtrue", 200, `{code="200",verb="get"} 1`},
		{http.MethodGet, "timeout=5s&watch=true", 200, `{code="200",verb="watch"} 1`},
		{http.MethodDelete, "", 409, `{code="409",verb="delete"} 1`},
		{http.MethodPut, "", 0, `{code="error",verb="update"} 1`},
	} {
		_, _ = p.InstrumentAPI(c.answer).RoundTrip(httptest.NewRequest(c.method, "/api/v1/namespaces/private/pods/x?"+c.query, nil))
		if page := scrape(); !strings.Contains(page, "winnow_api_requests_total"+c.want) || strings.Contains(page, "private") {
			t.Errorf("want %s and no namespace:\n%s", c.want, page)
		}
	}
}
