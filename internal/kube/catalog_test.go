package kube

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func testCatalog() *Catalog {
	resource := func(group, version, kind string) *Resource {
		return &Resource{GroupVersionResource: schema.GroupVersionResource{Group: group, Version: version, Resource: strings.ToLower(kind) + "s"}, Kind: kind}
	}
	return NewCatalog([]*Resource{
		resource("batch.volcano.sh", "v1alpha1", "Job"), resource("events.k8s.io", "v1", "Event"), resource("", "v1", "Event"), resource("batch", "v1", "Job"),
		resource("example.com", "v2", "Widget"), resource("example.com", "v1", "Widget"), resource("v1.example.com", "v3", "Odd"),
	}, "broken.example.com")
}

func TestResolve(t *testing.T) {
	for text, want := range map[string]string{
		"Job": "batch/v1", "JOBS": "batch/v1", "job.v1.batch": "batch/v1", "Job.batch.volcano.sh": "batch.volcano.sh/v1alpha1",
		"Event": "v1", "Event.v1": "v1", "event.core": "v1", "Widget.Example.com": "example.com/v2", "widgets.v1.example.com": "example.com/v1",
		"Odd.v1.example.com":   "v1.example.com/v3",
		"Widget":               "Widget is not a built-in kind (write a custom one as Kind.group); did you mean Widget.example.com?",
		"Wigdet.example.com":   "kind Wigdet.example.com is not served by this cluster; did you mean Widget.example.com?",
		"A.broken.example.com": "A.broken.example.com: " + ErrGroupUnavailable.Error(),
	} {
		ref, err := ParseKindRef(text)
		if err != nil {
			t.Fatal(err)
		}
		res, err := testCatalog().Resolve(ref)
		got := fmt.Sprint(err)
		if err == nil {
			got = res.GroupVersion().String()
		}
		if got != want {
			t.Errorf("%s: got %q; want %q", text, got, want)
		}
	}
}

func TestOnlyACustomGroupCanBeInstalledLater(t *testing.T) {
	for text, want := range map[string]bool{"A.other.io": true, "A": false, "A.batch": false, "A.app": false, "A.networking.k8s.io": false} {
		ref, _ := ParseKindRef(text)
		_, err := testCatalog().Resolve(ref)
		if notFound := (*KindNotFoundError)(nil); !errors.As(err, &notFound) || notFound.Installable() != want {
			t.Errorf("%s: got %v; want installable = %v", text, err, want)
		}
	}
}

func TestLetterCaseNeverMatters(t *testing.T) {
	random, catalog := rand.New(rand.NewPCG(1, 1)), testCatalog()
	for range 500 {
		want := catalog.resources[random.IntN(len(catalog.resources))]
		text := strings.Map(func(r rune) rune { return []rune{unicode.ToLower(r), unicode.ToUpper(r)}[random.IntN(2)] }, want.Kind+"."+want.Version+"."+want.Group)
		ref, err := ParseKindRef(text)
		if got, _ := catalog.Resolve(ref); err != nil || got != want {
			t.Fatalf("%s: got %v, %v", text, got, err)
		}
	}
}

func FuzzParseKindRef(f *testing.F) {
	for _, seed := range []string{"Job", "job.v1.batch", "a.v1.", "a/b"} {
		f.Add(seed)
	}
	catalog := testCatalog()
	f.Fuzz(func(t *testing.T, text string) {
		if ref, err := ParseKindRef(text); err == nil {
			if res, err := catalog.Resolve(ref); err == nil && !strings.Contains(text, ".") && !BuiltIn(res.Group) {
				t.Fatalf("%q means the custom kind %s", text, res)
			}
		}
	})
}

func FuzzClip(f *testing.F) {
	f.Add("a\x1b[2J\nb\u202e\xff", uint8(5))
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		got := Clip(text, int(limit)+3)
		if len(got) > int(limit)+3 || !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) {
			t.Fatalf("Clip(%q) = %q", text, got)
		}
	})
}

func TestKnownMinorFollowsTheAPIModule(t *testing.T) {
	modules, err := os.ReadFile("../../go.mod")
	if err != nil || !strings.Contains(string(modules), fmt.Sprintf("k8s.io/api v0.%d.", knownMinor)) {
		t.Errorf("knownMinor is %d, and go.mod has another k8s.io/api (%v)", knownMinor, err)
	}
}
