package rule

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnow-dev/winnow/internal/kube"
)

func TestWhen(t *testing.T) {
	const (
		noon     = "'2027-01-01T12:00:00Z'"
		finished = "olderThan: 1h, since: Finished"
		onePM    = "2027-01-01T13:00:00Z"
		dueNow   = "2027-01-02T00:00:00Z"
	)
	broken := fakeFacts{err: errors.New("forbidden")}
	for name, tc := range map[string]struct {
		res                  *kube.Resource
		when, metadata, rest string
		facts                fakeFacts
		want                 string
	}{
		"age":               {when: "olderThan: 2d", want: "2027-01-03T00:00:00Z"},
		"terminating":       {when: "olderThan: 1h", metadata: "deletionTimestamp: " + noon, want: "keep"},
		"complete Job":      {res: jobs, when: finished, rest: "status: {conditions: [{type: Complete, status: 'True', lastTransitionTime: " + noon + "}]}", want: onePM},
		"running Job":       {res: jobs, when: finished, rest: "status: {conditions: [{type: Failed, status: 'False', lastTransitionTime: " + noon + "}]}", want: "keep"},
		"failed run":        {res: runs, when: finished, rest: "status: {conditions: [{type: Succeeded, status: 'False', lastTransitionTime: " + noon + "}]}", want: onePM},
		"running run":       {res: runs, when: finished, rest: "status: {conditions: [{type: Succeeded, status: Unknown}]}", want: "keep"},
		"finished, no time": {res: runs, when: finished, rest: "status: {conditions: [{type: Succeeded, status: 'True'}]}", want: "unknown"},
		"finished Pod":      {res: pods, when: finished, rest: "status: {phase: Succeeded, containerStatuses: [{state: {terminated: {finishedAt: " + noon + "}}}]}", want: onePM},
		"restarting Pod":    {res: pods, when: finished, rest: "status: {phase: Running, containerStatuses: [{state: {terminated: {finishedAt: " + noon + "}}}]}", want: "keep"},
		"evicted Pod":       {res: pods, when: finished, metadata: "managedFields: [{subresource: status, time: " + noon + "}]", rest: "status: {phase: Failed}", want: onePM},
		"updated": {
			when: "olderThan: 1h, since: Updated", want: onePM,
			metadata: "managedFields: [{manager: a, time: " + noon + "}, {manager: winnow, time: '" + dueNow + "'}, {subresource: status, time: '" + dueNow + "'}]",
		},
		"never updated":         {when: "olderThan: 1h, since: Updated", want: "unknown"},
		"heartbeat":             {when: "olderThan: 1h, sinceExpression: object.spec.beat", rest: "spec: {beat: " + noon + "}", want: onePM},
		"heartbeat never set":   {when: "olderThan: 1h, sinceExpression: object.spec.beat", rest: "spec: {beat: '0001-01-01T00:00:00Z'}", want: "unknown"},
		"missing field":         {when: "expressions: ['object.spec.x == 1']", want: "unknown"},
		"not a boolean":         {when: "expressions: [object.spec.x]", rest: "spec: {x: 'true'}", want: "unknown"},
		"false outweighs error": {when: "expressions: ['object.spec.x == 1', 'false']", want: "keep"},
		"error outweighs true":  {when: "expressions: ['object.spec.x == 1', 'true']", want: "unknown"},
		"now":                   {when: `expressions: ["now - timestamp(object.metadata.creationTimestamp) == duration('24h')"]`, want: dueNow},
		"unreadable namespace":  {when: "expressions: ['namespaceObject == null']", facts: broken, want: "unknown"},
		"missing namespace":     {when: "expressions: ['namespaceObject == null']", want: "unknown"},
		"unused":                {when: "unused: {}", want: dueNow},
		"used":                  {when: "unused: {}", facts: fakeFacts{user: "Pod a/b"}, want: "keep"},
		"unreadable users":      {when: "unused: {}", facts: broken, want: "unknown"},
		"orphan":                {when: "orphanOf: {kind: Pod}", want: dueNow},
		"live counterpart":      {when: "orphanOf: {kind: Pod}", facts: fakeFacts{presence: map[string]Presence{"a": Alive}}, want: "keep"},
		"unreadable kind":       {when: "orphanOf: {kind: Pod}", facts: broken, want: "unknown"},
		"nameless counterpart":  {when: `orphanOf: {kind: Pod, name: "''"}`, want: "unknown"},
		"impossible namespace":  {when: `orphanOf: {kind: Pod, namespace: "'Team_A'"}`, want: "unknown"},
		"run again":             {res: runs, when: finished, metadata: "generation: 2", rest: "status: {observedGeneration: 1, conditions: [{type: Complete, status: 'True', lastTransitionTime: " + noon + "}]}", want: "keep"},
		"impossible name":       {when: `orphanOf: {kind: Pod, name: "'ns/a'"}`, want: "unknown"},
	} {
		if tc.res == nil {
			tc.res = configMaps
		}
		o := object(t, tc.res, fmt.Sprintf("metadata: {name: a, namespace: ns, %s, %s}, %s", created, tc.metadata, tc.rest))
		v := mustRule(t, anyJob+"when: {"+tc.when+"}").Judge(t.Context(), &Input{Object: o, Now: now, Facts: tc.facts})
		if summary(v) != tc.want || v.Reason == "" {
			t.Errorf("%s: got %s (%q); want %s", name, summary(v), v.Reason, tc.want)
		}
	}
}

func TestTarget(t *testing.T) {
	facts := fakeFacts{namespace: object(t, namespaces, "metadata: {name: ci-1, labels: {env: dev}}")}
	job := object(t, jobs, "metadata: {name: build-1, namespace: ci-1, labels: {team: a}}")
	namespace := object(t, namespaces, "metadata: {name: pr-1, labels: {env: preview}}")
	for _, tc := range []struct {
		o      *kube.Object
		target string
		want   bool
	}{
		{job, "namespaces: ['ci-*']", true},
		{job, "namespaces: [ci]", false},
		{job, "namespaces: ['ci-*'], excludeNamespaces: ['*-1']", false},
		{job, "names: ['build-?'], excludeNames: [other]", true},
		{job, "names: [build-1], excludeNames: ['*']", false},
		{job, "selector: {matchLabels: {team: b}}", false},
		{job, "namespaceSelector: {matchLabels: {env: dev}}", true},
		{namespace, "namespaces: ['pr-*'], namespaceSelector: {matchLabels: {env: preview}}", true},
		{namespace, "excludeNamespaces: [pr-1]", false},
		{object(t, nodes, "metadata: {name: n1}"), "namespaces: ['*']", false},
	} {
		got, err := mustRule(t, old+"target: {kinds: [Job], "+tc.target+"}").Target.Match(t.Context(), &Input{Object: tc.o, Facts: facts})
		if got != tc.want || err != nil {
			t.Errorf("%s on %s: got %v, %v", tc.target, tc.o.Ref(), got, err)
		}
	}
}

func TestOnlyWhatIsReadIsFetched(t *testing.T) {
	for when, want := range map[string]Needs{
		"olderThan: 1d":                 {},
		"olderThan: 1d, since: Updated": {},
		`expressions: ["object.metadata.?labels.a.orValue('') == object['kind']"]`: {},
		"olderThan: 1d, since: Finished":                                           {Body: true},
		"expressions: ['has(object.data)']":                                        {Body: true},
		"expressions: ['[object].all(o, has(o.data))']":                            {Body: true},
		`expressions: ["object[object.kind] == 1"]`:                                {Body: true},
		"expressions: ['now > now']":                                               {Volatile: true},
		"expressions: ['has(namespaceObject.spec)']":                               {Namespace: true, Volatile: true},
	} {
		if got := mustRule(t, anyJob+"when: {"+when+"}").Needs(configMaps); got != want {
			t.Errorf("%s: got %+v; want %+v", when, got, want)
		}
	}
}

func TestReasonsNeverQuoteASecret(t *testing.T) {
	const value = "hunter2"
	secret := object(t, secrets, "metadata: {name: a, namespace: ns, "+created+", annotations: {last-applied: "+value+"}}, data: {k: "+value+"}")
	for _, when := range []string{
		"expressions: ['timestamp(object.data.k) < now']", "expressions: ['object.data[object.data.k] == 1']", "expressions: [object.data.k]",
		"olderThan: 1h, sinceExpression: object.data.k", "orphanOf: {kind: Pod, name: object.data.k}",
		`orphanOf: {kind: Pod, name: "object.metadata.annotations['last-applied']"}`,
	} {
		for _, facts := range []fakeFacts{{}, {err: errors.New("reading Pod " + value)}} {
			v := mustRule(t, anyJob+"when: {"+when+"}").Judge(t.Context(), &Input{Object: secret, Now: now, Facts: facts})
			if text := fmt.Sprint(v.Reason, v.Err); strings.Contains(text, value) {
				t.Errorf("%s: %s", when, text)
			}
		}
	}
}

func TestPruneJudgesEachEntry(t *testing.T) {
	r := mustRule(t, anyJob+"action: Prune, prune: {path: /status/nodes}, when: {orphanOf: {kind: Node}, expressions: [entry.ok]}")
	o := object(t, runs, "metadata: {name: a}, status: {nodes: {up: {ok: true}, gone: {ok: true}, other: {ok: false}, odd: {}}}")
	v := r.Judge(t.Context(), &Input{Object: o, Now: now, Facts: fakeFacts{presence: map[string]Presence{"up": Alive}}})
	if !v.IsDue(now) || len(v.Entries) != 1 || v.Entries[0].Key != "gone" {
		t.Errorf("got %+v", v)
	}
}

// retained returns the names that do not go.
func retained(t *testing.T, r *Rule, objects []*kube.Object) (names []string) {
	ranking, ranks := r.Retain.NewRanking(), map[string]Rank{}
	for _, o := range objects {
		ranks[o.Name] = r.Retain.Rank(t.Context(), &Input{Object: o, Now: now})
		ranking.Add(ranks[o.Name])
	}
	for _, o := range objects {
		if !ranking.Apply(ranks[o.Name], r.Judge(t.Context(), &Input{Object: o, Now: now})).IsDue(now) {
			names = append(names, o.Name)
		}
	}
	slices.Sort(names)
	return names
}

func TestRetainSparesTheNewestFinishedOfEachGroupInAnyOrder(t *testing.T) {
	r := mustRule(t, anyJob+"retain: {newest: 2, groupBy: object.metadata.labels.g}")
	job := func(name, namespace, labels string, minute int, done bool) *kube.Object {
		at := FormatTime(now.Add(time.Duration(minute-100) * time.Minute))
		return object(t, jobs, fmt.Sprintf("metadata: {name: %s, namespace: %s, labels: {%s}, creationTimestamp: '%s'}, status: {conditions: [{type: Complete, status: '%s', lastTransitionTime: '%[4]s'}]}",
			name, namespace, labels, at, map[bool]string{true: "True", false: "False"}[done]))
	}
	objects := []*kube.Object{
		job("a1", "x", "g: a", 1, true), job("a2", "x", "g: a", 2, true), job("a3", "x", "g: a", 2, true), job("a4", "x", "g: a", 4, true),
		job("long", "x", "g: a", 0, false), job("fresh", "x", "g: a", 9, false),
		job("b1", "x", "g: b", 0, true), job("elsewhere", "z", "g: a", 0, true), job("nogroup", "x", "", 0, true),
	}
	random := rand.New(rand.NewPCG(5, 5))
	for range 50 {
		random.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
		if got, want := retained(t, r, objects), []string{"a3", "a4", "b1", "elsewhere", "fresh", "long", "nogroup"}; !slices.Equal(got, want) {
			t.Fatalf("got %v; want %v", got, want)
		}
	}
}

func TestAnUnknownRankKeepsItsGroup(t *testing.T) {
	r := mustRule(t, anyJob+"retain: {newest: 1}, when: {sinceExpression: object.spec.at}")
	got := retained(t, r, []*kube.Object{
		object(t, runs, "metadata: {name: a}, spec: {at: '2026-01-01T00:00:00Z'}"),
		object(t, runs, "metadata: {name: b}, spec: {at: '2026-02-01T00:00:00Z'}"),
		object(t, runs, "metadata: {name: c}"),
	})
	if len(got) != 3 {
		t.Errorf("only %v stay", got)
	}
}

func TestHalt(t *testing.T) {
	count, share := &Halt{Limit: 5}, &Halt{Limit: 25, Percent: true}
	got := []bool{count.Exceeded(5, 5), count.Exceeded(6, 1000), share.Exceeded(9, 9), share.Exceeded(25, 100), share.Exceeded(3, 10)}
	if want := []bool{false, true, false, false, true}; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}
