// Package view writes for people and for programs. Whatever passes through it
// is stripped of control characters, since much of it comes from objects that
// anyone may have written.
package view

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/width"

	"github.com/winnow-dev/winnow/internal/kube"
)

const (
	maxCell = 1000
	maxLine = 4000
	gap     = 3
)

// Style is an ANSI colour or weight.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Cell is a piece of text in one style.
type Cell struct {
	Text  string
	Style Style
}

// Text returns a cell in the style.
func (s Style) Text(text string) Cell { return Cell{text, s} }

// Cells returns plain cells.
func Cells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

// Printer writes to one stream. Its methods report no errors; Err has the first.
type Printer struct {
	out              *bufio.Writer
	terminal, colour bool
}

// NewPrinter uses colour only on a terminal, and not if NO_COLOR is set.
func NewPrinter(w io.Writer) *Printer {
	file, isFile := w.(*os.File)
	terminal := isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	return &Printer{out: bufio.NewWriter(w), terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == ""}
}

// Err returns the first error in writing.
func (p *Printer) Err() error { return p.out.Flush() }

func (p *Printer) write(text string) { _, _ = p.out.WriteString(text) }

func (p *Printer) flush() { _ = p.out.Flush() }

func (p *Printer) styled(style Style, clean string) {
	if p.colour && style != Plain {
		clean = "\x1b[" + string(style) + "m" + clean + "\x1b[0m"
	}
	p.write(clean)
}

// Line writes one line.
func (p *Printer) Line(style Style, format string, args ...any) {
	p.styled(style, kube.Clip(fmt.Sprintf(format, args...), maxLine))
	p.write("\n")
	p.flush()
}

// Blank writes an empty line.
func (p *Printer) Blank() { p.Line(Plain, "") }

// Prompt writes a question, and stays on its line.
func (p *Printer) Prompt(question string) {
	p.styled(Bold, kube.Clip(question, maxLine)+" ")
	p.flush()
}

// Table writes aligned rows under a header, which may be nil. It goes over the
// rows twice, and so holds none of them.
func (p *Printer) Table(indent string, header []string, rows iter.Seq[[]Cell]) {
	var widths []int
	measure := func(row []Cell) {
		for i, cell := range row[:max(len(row)-1, 0)] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], columns(kube.Clip(cell.Text, maxCell)))
		}
	}
	print := func(row []Cell) {
		p.write(indent)
		for len(row) > 0 && row[len(row)-1].Text == "" {
			row = row[:len(row)-1]
		}
		for i, cell := range row {
			text := kube.Clip(cell.Text, maxCell)
			if p.styled(cell.Style, text); i < len(row)-1 {
				p.write(strings.Repeat(" ", widths[i]-columns(text)+gap))
			}
		}
		p.write("\n")
	}
	measure(Cells(header...))
	for row := range rows {
		measure(row)
	}
	if header != nil {
		print(Cells(header...))
	}
	for row := range rows {
		print(row)
	}
	p.flush()
}

// columns returns how wide a terminal shows the text.
func columns(text string) (n int) {
	for _, r := range text {
		switch {
		case r < unicode.MaxASCII:
			n++
		case unicode.Is(unicode.Mn, r):
		case width.LookupRune(r).Kind() == width.EastAsianWide, width.LookupRune(r).Kind() == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

// Map returns a sequence of what convert makes of each item.
func Map[T, U any](items []T, convert func(T) U) iter.Seq[U] {
	return func(yield func(U) bool) {
		for _, item := range items {
			if !yield(convert(item)) {
				return
			}
		}
	}
}

// Count writes a number and a noun that takes an s in the plural.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
