package compat_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow-dev/winnow/internal/rule"
)

func TestLimitsNeverBecomeValues(t *testing.T) {
	c := newCluster(t, "ConfigMap a/small {} {data: {v: x}}", "ConfigMap a/large {} {data: {v: "+strings.Repeat("x", 8000)+"}}")
	const squared = "replace_all(target.data.v, 'x', target.data.v)"
	for _, path := range []string{
		squared,
		"to_array(" + squared + ")[]",
		"to_array(" + squared + ")[?@]",
		"object_from_lists(['v'], [" + squared + "]).*",
		"to_array(join(target.data.v, split(target.data.v, '')))[]",
	} {
		variable := fmt.Sprintf(", context: [{name: v, variable: {jmesPath: %q, default: none}}]", path)
		c.expect(t, c.set(t), cleanup, matching("ConfigMap")+variable+when("{{ v == 'none' }}", "Equals", "true"), "large?")
		c.expect(t, c.set(t), cleanup, matching("ConfigMap")+when("{{ "+path+" || 'none' }}", "Equals", "none"), "large?")
	}
}

func TestObjectDataChangesNoStructure(t *testing.T) {
	maps := matching("ConfigMap")
	const v = "{{ target.metadata.annotations.v }}"
	selecting := func(selector string) string {
		return maps + ", context: [{name: count, apiCall: {urlPath: '/api/v1/namespaces/a/pods?labelSelector=" + selector + "', jmesPath: 'length(items)'}}]" + when("{{ count }}", "Equals", "0")
	}
	for _, test := range [][3]string{
		{selecting("app=" + v), "web", ""},
		{selecting("app=" + v), "other", "c"},
		{selecting("app=" + v), "web,x=y", "c?"},
		{selecting("app=" + v), "web%2Cx", "c?"},
		{selecting(v), "!app", "c?"},
		{selecting(v), "app>1", "c?"},
		{selecting(v), "", "c?"},
		{maps + when("{{ length(`[\""+v+"\"]`) }}", "GreaterThan", "0"), "a,b", "c"},
		{maps + when("{{ length(`[\""+v+"\"]`) }}", "GreaterThan", "0"), `a","b`, "c?"},
		{maps + when("{{ length(`["+v+"]`) }}", "GreaterThan", "0"), "1,2", "c?"},
		{maps + when("{{ length(`"+v+"`) }}", "Equals", "2"), `["a","b"]`, "c"},
	} {
		c := newCluster(t, "Pod a/p {labels: {app: web}}", "ConfigMap a/c {annotations: {v: '"+test[1]+"'}}")
		t.Run(test[1], func(t *testing.T) { c.expect(t, c.set(t), cleanup, test[0], test[2]) })
	}
}

func TestVariablesAreSharedOnlyWhereTheyAreTheSame(t *testing.T) {
	c := sample(t)
	const second = ", {name: second, variable: {jmesPath: first}}]"
	for _, test := range [][3]string{
		{"variable: {jmesPath: target.metadata.name}", "done", "done"},
		{"variable: {jmesPath: absent, default: '{{ target.metadata.name }}'}", "done", "done"},
		{"variable: {jmesPath: '{{ root }}.metadata.name'}", "done", "done"},
		{"variable: {jmesPath: request.namespace}", "b", "bare fresh"},
		{"apiCall: {urlPath: '/apis/apps/v1/namespaces/{{ request.namespace }}/deployments', jmesPath: 'items[0].metadata.name'}", "idle", "done web"},
	} {
		context := ", context: [{name: root, variable: {value: target}}, {name: first, " + test[0] + "}" + second
		c.expect(t, c.set(t), clusterCleanup, matching("Pod")+context+when("{{ second }}", "Equals", test[1]), test[2])
	}
}

func TestSharedVariableIsWorkedOutOnce(t *testing.T) {
	const size = 2000
	c := newCluster(t)
	for i := range size {
		c.add(t, fmt.Sprintf("Pod a/p%d", i))
	}
	o := c.add(t, "ConfigMap a/c")
	// The bubble's clock stands still, so nothing that is shared runs out.
	synctest.Test(t, func(t *testing.T) {
		r := compile(t, c.set(t), clusterCleanup, matching("ConfigMap")+`, context: [
			{name: pods, apiCall: {urlPath: '/api/v1/namespaces/{{ request.namespace }}/pods'}},
			{name: names, variable: {jmesPath: 'pods.items[].to_upper(metadata.name)'}}]`+when("{{ target.metadata.name }}", "AllNotIn", "'{{ names }}'"))
		var v rule.Verdict
		if n := testing.AllocsPerRun(3, func() { v = r.Judge(t.Context(), &rule.Input{Object: o, Now: now}) }); n >= size || !v.IsDue(now) {
			t.Errorf("judging again takes %v allocations, and gives %+v", n, v)
		}

		r = compile(t, c.set(t), clusterCleanup, matching("ConfigMap")+", context: [{name: at, variable: {jmesPath: 'time_now_utc()'}}]"+
			when("{{ time_diff(target.metadata.creationTimestamp, at) }}", "GreaterThan", "25h"))
		later := r.Judge(t.Context(), &rule.Input{Object: o, Now: now.Add(2 * time.Hour)})
		if v = r.Judge(t.Context(), &rule.Input{Object: o, Now: now}); later.State != rule.Due || v.State != rule.Keep {
			t.Errorf("in two hours it gives %+v, and now %+v", later, v)
		}
	})
}
