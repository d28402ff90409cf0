// Command chartdoc rewrites the table of values in a chart's README from the
// "# --" comments of its values.yaml. A value with no such comment is an error.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	marker = "<!-- make generate writes the rest of this file from values.yaml. -->\n"
	// maxDefault is the longest default that the table shows.
	maxDefault = 70
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "Usage: chartdoc CHART_DIR")
		os.Exit(2)
	}
	if err := rewrite(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "chartdoc:", err)
		os.Exit(1)
	}
}

func rewrite(chart string) error {
	path := filepath.Join(chart, "README.md")
	readme, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	head, _, found := strings.Cut(string(readme), marker)
	if !found {
		return fmt.Errorf("%s lacks the line %q", path, marker)
	}
	values, err := os.ReadFile(filepath.Join(chart, "values.yaml"))
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(values, &document); err != nil {
		return err
	}
	if len(document.Content) == 0 {
		return errors.New("values.yaml is empty")
	}
	var table strings.Builder
	table.WriteString("\n| Value | Default | Meaning |\n|---|---|---|\n")
	if err := writeRows(&table, "", document.Content[0]); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(head+marker+table.String()), 0o644)
}

func writeRows(table *strings.Builder, prefix string, mapping *yaml.Node) error {
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		name := prefix + key.Value
		_, comment, documented := strings.Cut(key.HeadComment, "# -- ")
		if !documented {
			if value.Kind != yaml.MappingNode || len(value.Content) == 0 {
				return fmt.Errorf(`values.yaml: %s has no "# --" comment`, name)
			}
			if err := writeRows(table, name+".", value); err != nil {
				return err
			}
			continue
		}
		value.Style |= yaml.FlowStyle
		flow, err := yaml.Marshal(value)
		if err != nil {
			return err
		}
		shown := "`" + strings.TrimSpace(string(flow)) + "`"
		if len(shown) > maxDefault {
			shown = "see `values.yaml`"
		}
		fmt.Fprintf(table, "| `%s` | %s | %s |\n", name, shown, strings.NewReplacer("\n# ", " ", "|", `\|`).Replace(comment))
	}
	return nil
}
