// Package layout_test keeps the code to the layout in docs/architecture.md.
package layout_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/winnow-dev/winnow/"

// layers returns the row of each package in the table of packages.
func layers(t *testing.T) map[string]int {
	doc, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]int{}
	for i, line := range strings.Split(string(doc), "\n") {
		if cell, _, ok := strings.Cut(line, " | "); ok && strings.HasPrefix(cell, "| `") {
			for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(cell, -1) {
				rows[match[1]] = i
			}
		}
	}
	return rows
}

func TestImportsPointDown(t *testing.T) {
	rows := layers(t)
	row := func(path string) int {
		top := strings.Join(strings.Split(strings.TrimPrefix(path, module), "/")[:2], "/")
		if rows[top] == 0 {
			t.Errorf("%s is not in docs/architecture.md", top)
		}
		return rows[top]
	}
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./api/...", "./cmd/...", "./internal/...", "./pkg/...")
	list.Dir = "../.."
	out, err := list.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, module) && row(imported) < row(paths[0]) {
				t.Errorf("%s imports %s, which is above it", paths[0], imported)
			}
		}
	}
}
