package app

import (
	"strings"
	"testing"
	"time"
)

func TestLogLines(t *testing.T) {
	for format, want := range map[string]string{
		"text": `level=DEBUG msg=Seen object="a\n\x1b[2J" took=1.5s v=2`,
		"json": `"level":"DEBUG","msg":"Seen","object":"a\n\u001b[2J","took":"1.5s","v":2}`,
	} {
		var out strings.Builder
		log := newLogger(&out, format, 2).WithValues("object", "a\n\x1b[2J")
		log.V(3).Info("Hidden")
		log.V(2).Info("Seen", "took", 1500*time.Millisecond)
		if got := out.String(); !strings.HasSuffix(got, want+"\n") || strings.Count(got, "\n") != 1 {
			t.Errorf("got %s, want one line ending in %s", got, want)
		}
	}
}
