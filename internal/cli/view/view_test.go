package view

import (
	"bufio"
	"slices"
	"strings"
	"testing"
	"unicode"

	"sigs.k8s.io/yaml"
)

func TestTableAlignsByWidthOnScreen(t *testing.T) {
	const want = "NAME     STATE\n設定     %sDue%s\ne\u0301 [2Jx   Later\n"
	for terminal, colours := range map[bool][2]string{false: {}, true: {"\x1b[31m", "\x1b[0m"}} {
		var out strings.Builder
		p := &Printer{out: bufio.NewWriter(&out), terminal: terminal, colour: terminal}
		p.Table("", []string{"NAME", "STATE"}, slices.Values([][]Cell{{{Text: "設定"}, Red.Text("Due")}, Cells("e\u0301\x1b[2Jx", "Later")}))
		if want := strings.Replace(strings.Replace(want, "%s", colours[0], 1), "%s", colours[1], 1); out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	}
}

func TestStructuredOutputEscapesAndLosesNothing(t *testing.T) {
	for _, text := range []string{"a\u202eb", "two words\u009b\x7f\x1b\x00", "a\u2028b\n", `\u2028 \0`, "\ufeff設定"} {
		for _, format := range []Format{JSON, YAML} {
			var back string
			encoded, err := encode(format, "", text)
			if err != nil || yaml.Unmarshal([]byte(encoded), &back) != nil || back != text || strings.ContainsFunc(encoded, func(r rune) bool { return !unicode.IsGraphic(r) }) {
				t.Errorf("%q as %s is %q, and reads back as %q: %v", text, format, encoded, back, err)
			}
		}
	}
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	for _, terminal := range []bool{false, true} {
		var out strings.Builder
		bar := (&Printer{out: bufio.NewWriter(&out), terminal: terminal}).Progress(2)
		bar.Step()
		bar.Step()
		bar.End()
		if finished := strings.HasSuffix(out.String(), "=] 2/2 "+clearLine); finished != terminal || !terminal && out.Len() > 0 {
			t.Errorf("terminal %t: %q", terminal, out.String())
		}
	}
}
