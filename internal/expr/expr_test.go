package expr

import (
	"context"
	"runtime"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winnow-dev/winnow/internal/kube"
)

func TestCompileRefusesWhatIsTooLargeOrCostly(t *testing.T) {
	env := NewEnv(Object)
	for source, want := range map[string]string{
		"object.a.all(a, a.b.all(b, b.c.all(c, c == a)))":              "",
		"object.a.all(a, a.b.all(b, b.c.all(c, c.d.all(d, d == a))))":  "estimated cost",
		strings.Repeat("true && ", 600) + "true":                       "the limit is 4096",
		strings.Repeat("(", 1000) + "true" + strings.Repeat(")", 1000): "recursion",
		"object.a.matches('(')":                                        "invalid matches argument",
	} {
		_, err := env.Compile(source, Bool)
		if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.60s: got %v; want %q", source, err, want)
		}
	}
}

func largeObject(t *testing.T) *Vars {
	o, err := kube.FromContent(kube.Namespaces(), map[string]any{"metadata": map[string]any{}, "a": make([]any, 5000)})
	if err != nil {
		t.Fatal(err)
	}
	return &Vars{Object: o}
}

func mustCompile(t *testing.T, source string) *Program {
	p, err := NewEnv(Object).Compile(source, Bool)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestEvaluationStopsAtTheCostLimitOrWhenCancelled(t *testing.T) {
	p := mustCompile(t, "object.a.all(x, object.a.all(y, x == y))")
	if _, err := p.Bool(t.Context(), largeObject(t)); err == nil || !strings.Contains(err.Error(), "cost limit") {
		t.Errorf("got %v; want the cost limit", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := p.Bool(ctx, largeObject(t)); err == nil || !strings.Contains(err.Error(), "interrupted") {
		t.Errorf("got %v; want an interruption", err)
	}
}

func TestAProgramOutlivesGarbageCollection(t *testing.T) {
	p := mustCompile(t, "size(object.a) == 5000")
	for range 3 {
		runtime.GC()
		if got, err := p.Bool(t.Context(), largeObject(t)); !got || err != nil {
			t.Fatalf("got %v, %v", got, err)
		}
	}
}

func TestABodyThatWasNotReadIsNotTakenForAnEmptyOne(t *testing.T) {
	vars := &Vars{Object: kube.FromMetadata(kube.Namespaces(), &metav1.ObjectMeta{Name: "a"})}
	if got, err := mustCompile(t, "!has(object.spec)").Bool(t.Context(), vars); err == nil {
		t.Errorf("got %v; want an error", got)
	}
}

func TestManagedFieldsAreThereWhenRead(t *testing.T) {
	vars := &Vars{Object: kube.FromMetadata(kube.Namespaces(), &metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "helm"}}})}
	for _, source := range []string{"object.metadata.managedFields[0].manager == 'helm'", "'managedFields' in object.metadata"} {
		if got, err := mustCompile(t, source).Bool(t.Context(), vars); !got || err != nil {
			t.Errorf("%s: got %v, %v", source, got, err)
		}
	}
}
