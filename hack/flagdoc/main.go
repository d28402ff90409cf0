// Command flagdoc rewrites the flag tables of the manual from the servers' --help.
//
// Usage: flagdoc MANUAL CONTROLLER WEBHOOK
package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// marker starts the generated part, which runs to the end of the file.
const marker = "<!-- The rest of this page is written by `make generate`. -->\n"

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: flagdoc MANUAL CONTROLLER WEBHOOK")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(manual, controllerPath, webhookPath string) error {
	text, err := os.ReadFile(manual)
	if err != nil {
		return err
	}
	prose, _, found := strings.Cut(string(text), marker)
	if !found {
		return fmt.Errorf("%s lacks the line %s", manual, marker)
	}
	controller, err := rows(controllerPath)
	if err != nil {
		return err
	}
	webhook, err := rows(webhookPath)
	if err != nil {
		return err
	}
	page := prose + marker + table("Both servers", without(controller, without(controller, webhook))) +
		table("Controller", without(controller, webhook)) + table("Webhook", without(webhook, controller))
	return os.WriteFile(manual, []byte(page), 0o644)
}

// rows returns a table row for each flag of a program.
func rows(program string) (all []string, err error) {
	help, err := exec.Command(program, "--help").Output()
	if err != nil {
		return nil, fmt.Errorf("%s --help: %w", program, err)
	}
	// Short name, name, kind of value, meaning, default.
	format := regexp.MustCompile(`^ +(?:(-\w), )?(--[\w-]+)( \S+)?  +(.*?)(?: \(default ["\[]?(.*?)["\]]?\))?$`)
	for _, line := range strings.Split(strings.TrimSpace(string(help)), "\n")[1:] {
		m := format.FindStringSubmatch(line)
		if m == nil {
			return nil, fmt.Errorf("%s --help: cannot read %q", program, line)
		}
		value := m[5]
		if value != "" {
			value = "`" + value + "`"
		}
		meaning := regexp.MustCompile(`--[\w-]+|[A-Z]+_[A-Z_]+`).ReplaceAllString(strings.NewReplacer("|", `\|`, "<", "&lt;").Replace(m[4]), "`$0`")
		all = append(all, fmt.Sprintf("| `%s%s` | %s | %s |\n", cmp.Or(m[1], m[2]), m[3], value, meaning))
	}
	return all, nil
}

func without(rows, others []string) []string {
	return slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return slices.Contains(others, row) })
}

func table(title string, rows []string) string {
	return "\n## " + title + "\n\n| Flag | Default | Meaning |\n|---|---|---|\n" + strings.Join(rows, "")
}
