// Package admission_test checks the webhook as the API server calls it, through
// the chart's configuration and under the chart's roles.
package admission_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/winnow-dev/winnow/internal/admit"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/test/harness"
)

const (
	sweepPolicy   = "SweepPolicy.winnow.dev"
	clusterPolicy = "ClusterSweepPolicy.winnow.dev"
	// rare is a condition that no test's objects meet.
	rare = "when: {olderThan: 3650d}"
)

var env *harness.Env

// The controller deletes nothing here, so what is gone was let go by the webhook.
// The long timeout keeps a loaded machine from failing open.
func TestMain(m *testing.M) {
	harness.Main(m, &env, harness.Options{Values: "webhook: {timeoutSeconds: 30}", ControllerArgs: []string{"--dry-run"}})
}

func start(t *testing.T) *harness.Case {
	t.Parallel()
	return env.Case(t)
}

// object returns a manifest. The metadata and the rest are YAML in flow style.
func object(apiVersion, kind, name, metadata string, rest ...string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %q, %s}, %s}\n", apiVersion, kind, name, metadata, strings.Join(rest, ", "))
}

func configMap(name, metadata string) string { return object("v1", "ConfigMap", name, metadata) }

func pod(name, metadata, spec string) string {
	return object("v1", "Pod", name, metadata, "spec: {containers: [{name: c, image: i}], "+spec+"}")
}

// workload returns a Deployment or a ReplicaSet.
func workload(kind, name, metadata string, replicas int) string {
	return object("apps/v1", kind, name, metadata, fmt.Sprintf(
		"spec: {replicas: %d, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}", replicas))
}

func policy(name, spec string) string {
	return object("winnow.dev/v1", "SweepPolicy", name, "", "spec: {"+spec+"}")
}

// widePolicy returns a suspended ClusterSweepPolicy that is named after the test's namespace.
func widePolicy(spec string) string {
	return object("winnow.dev/v1", "ClusterSweepPolicy", "$NS", "", "spec: {suspend: true, "+spec+"}")
}

// actor makes requests as one user, one at a time.
type actor struct {
	c    *harness.Case
	name string
	user *harness.User

	mu       sync.Mutex
	warnings []string
}

func (a *actor) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.warnings = append(a.warnings, text)
}

func newActor(c *harness.Case, name string, config *rest.Config) *actor {
	a := &actor{c: c, name: name}
	config = rest.CopyConfig(config)
	config.WarningHandler, config.WarningHandlerWithContext = nil, a
	a.user = harness.NewUser(config)
	return a
}

func admin(c *harness.Case) *actor { return newActor(c, "admin", env.Config) }

var serial atomic.Int64

// user returns someone who may write policies, and has the given rules in the test's namespace.
func user(c *harness.Case, rules ...string) *actor {
	c.Helper()
	name := fmt.Sprint(c.Namespace, "-user-", serial.Add(1))
	a := newActor(c, name, env.As(name))
	a.grantEverywhere(may("*", "winnow.dev", "clustersweeppolicies"))
	a.grant(append(rules, may("*", "winnow.dev", "sweeppolicies"))...)
	return a
}

// may returns an RBAC rule. Each argument is a list with commas.
func may(verbs, group, resources string, names ...string) string {
	list := func(items ...string) []byte { data, _ := json.Marshal(append([]string{}, items...)); return data }
	return fmt.Sprintf("{verbs: %s, apiGroups: [%q], resources: %s, resourceNames: %s}",
		list(strings.Split(verbs, ",")...), group, list(strings.Split(resources, ",")...), list(names...))
}

func (a *actor) grant(rules ...string)           { a.c.Helper(); a.bind("Role", rules) }
func (a *actor) grantEverywhere(rules ...string) { a.c.Helper(); a.bind("ClusterRole", rules) }

// bind returns once the API server's authorizer knows the role, which it tells by a rule of its own.
func (a *actor) bind(kind string, rules []string) {
	a.c.Helper()
	name := fmt.Sprint(a.c.Namespace, "-role-", serial.Add(1))
	a.c.Apply(object("rbac.authorization.k8s.io/v1", kind, name, "", "rules: ["+strings.Join(append(rules, may("get", "tests.example", name)), ", ")+"]") +
		binding(kind+"Binding", name, kind, name, a.name))
	a.awaitRight(kube.Access{Verb: "get", Group: "tests.example", Resource: name, Namespace: a.c.Namespace})
}

func binding(kind, name, roleKind, role, user string) string {
	return object("rbac.authorization.k8s.io/v1", kind, name, "",
		fmt.Sprintf("roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: %s}, subjects: [{kind: User, name: %q}]", roleKind, role, user))
}

func (a *actor) awaitRight(right kube.Access) {
	a.c.Helper()
	awaitRight(a.c, admit.User{Username: a.name}, right)
}

func awaitRight(c *harness.Case, who admit.User, right kube.Access) {
	c.Helper()
	allowed := admit.SubjectAccessReviews(env.Client.AuthorizationV1().SubjectAccessReviews())
	c.Eventually(func() error {
		if ok, err := allowed(c.Context(), who, right); err != nil || ok {
			return err
		}
		return fmt.Errorf("%s may not %s", who.Username, right)
	})
}

// outcome is how the API server answered.
type outcome struct {
	c        *harness.Case
	what     string
	err      error
	warnings []string
}

func (a *actor) outcome(what string, err error) outcome {
	a.mu.Lock()
	defer a.mu.Unlock()
	o := outcome{a.c, a.name + ": " + what, err, a.warnings}
	a.warnings = nil
	return o
}

func (a *actor) api(kind, key string) (dynamic.ResourceInterface, string) {
	a.c.Helper()
	namespace, name := kube.SplitKey(a.c.Expand(key))
	if namespace == "" {
		namespace = a.c.Namespace
	}
	api, _, err := a.user.Resource(a.c.Context(), a.c.Expand(kind), namespace)
	a.c.Must(err)
	return api, name
}

func (a *actor) apply(manifests string) outcome {
	return a.outcome(manifests, a.user.Apply(a.c.Context(), a.c.Namespace, a.c.Expand(manifests)))
}

func (a *actor) patch(kind, key, patch string, subresource ...string) outcome {
	a.c.Helper()
	api, name := a.api(kind, key)
	_, err := api.Patch(a.c.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	return a.outcome("patch "+key+" "+patch, err)
}

func (a *actor) delete(kind, key string, dryRun ...string) outcome {
	a.c.Helper()
	api, name := a.api(kind, key)
	return a.outcome("delete "+kind+" "+key, api.Delete(a.c.Context(), name, metav1.DeleteOptions{DryRun: dryRun}))
}

// marks returns a merge patch. A mark is key=value for a label and @key=value for
// an annotation, without winnow.dev/, and with no value if it is to be removed.
func marks(changes ...string) string {
	metadata := map[string]map[string]*string{}
	for _, change := range changes {
		where := "labels"
		if rest, ok := strings.CutPrefix(change, "@"); ok {
			where, change = "annotations", rest
		}
		if metadata[where] == nil {
			metadata[where] = map[string]*string{}
		}
		key, value, set := strings.Cut(change, "=")
		if metadata[where]["winnow.dev/"+key] = &value; !set {
			metadata[where]["winnow.dev/"+key] = nil
		}
	}
	data, _ := json.Marshal(metadata)
	return `{"metadata":` + string(data) + `}`
}

// markedAs returns the metadata of a new object with those marks.
func markedAs(changes ...string) string {
	return strings.TrimSuffix(strings.TrimPrefix(marks(changes...), `{"metadata":{`), "}}")
}

func (o outcome) allowed() outcome {
	o.c.Helper()
	if o.err != nil {
		o.c.Errorf("%s\nwant it allowed, got: %v", o.what, o.err)
	}
	return o
}

// refused checks that the webhook itself said no, in these words.
func (o outcome) refused(words ...string) outcome {
	o.c.Helper()
	return o.fails(append(words, `.winnow.dev" denied the request`))
}

// waits checks that the request needs a webhook, and that there is none.
func (o outcome) waits() { o.c.Helper(); o.fails([]string{"failed calling webhook"}) }

func (o outcome) fails(words []string) outcome {
	o.c.Helper()
	for _, word := range words {
		if o.err == nil || !strings.Contains(o.err.Error(), o.c.Expand(word)) {
			o.c.Errorf("%s\nwant an error with %q, got: %v", o.what, o.c.Expand(word), o.err)
			break
		}
	}
	return o
}

// hides checks that neither the error nor a warning has any of the words.
func (o outcome) hides(words ...string) outcome {
	o.c.Helper()
	said := fmt.Sprint(o.err, o.warnings)
	if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(said, o.c.Expand(word)) }) {
		o.c.Errorf("%s\nwant none of %q, got: %s", o.what, words, said)
	}
	return o
}

func (o outcome) warns(words ...string) outcome {
	o.c.Helper()
	said := strings.Join(o.warnings, "\n")
	if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(said, o.c.Expand(word)) }) {
		o.c.Errorf("%s\nwant warnings with %q, got %q", o.what, words, o.warnings)
	}
	return o
}

func (o outcome) quiet() {
	o.c.Helper()
	if len(o.warnings) > 0 {
		o.c.Errorf("%s\nwant no warning, got %q", o.what, o.warnings)
	}
}

// addKind installs a namespaced kind in a group that is the test's own, and returns that group.
func addKind(c *harness.Case, kind, plural string) string {
	c.Helper()
	group := c.Namespace + ".example"
	c.Apply(harness.CRD(group, "v1", kind, plural, "Namespaced"))
	_, _, err := c.Admin.Resource(c.Context(), kind+"."+group, c.Namespace)
	c.Must(err)
	return group
}
