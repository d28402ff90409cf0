package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

const (
	byteOrderMark = "\ufeff"
	// lookAhead is how far the start of a document is examined.
	lookAhead = 256
)

var (
	jsonStart = regexp.MustCompile(`^[ \t]*(\[\s*)?\{\s*("|//|/\*)`)
	blankLine = regexp.MustCompile(`^[ \t]*(#|\n|$)`)
	marker    = regexp.MustCompile(`^(---|\.\.\.)([ \t\n]|$)`)
)

// text is the input as UTF-8 with plain line feeds, and the position in it.
type text struct {
	*bufio.Reader
	at Position
}

func newText(name string, input io.Reader) *text {
	raw := bufio.NewReader(input)
	start, _ := raw.Peek(4) // an error comes again with the next read
	var decoded io.Reader = raw
	if decoder := decoderFor(start); decoder != nil {
		decoded = transform.NewReader(raw, decoder)
	}
	return &text{Reader: bufio.NewReaderSize(&lineFeeds{input: decoded}, 64<<10), at: Position{name, 1}}
}

// decoderFor returns nil for UTF-8. As in the YAML specification, a file with no
// byte order mark gives its encoding away by where the zero bytes are.
func decoderFor(start []byte) transform.Transformer {
	if len(start) < 4 {
		start = append(bytes.Clone(start), "    "...)
	}
	switch first := string(start[:2]); {
	case first == "\x00\x00":
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM).NewDecoder()
	case string(start[2:4]) == "\x00\x00":
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder()
	case first == "\xfe\xff" || start[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder()
	case first == "\xff\xfe" || start[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder()
	}
	return nil
}

// lineFeeds turns CRLF and a lone CR into LF, and enforces MaxFile.
type lineFeeds struct {
	input   io.Reader
	afterCR bool
	total   int64
}

func (l *lineFeeds) Read(p []byte) (int, error) {
	n, err := l.input.Read(p)
	if l.total += int64(n); l.total > MaxFile {
		return 0, errFileSize
	}
	kept := p[:0]
	for _, c := range p[:n] {
		if c == '\r' {
			kept = append(kept, '\n')
		} else if c != '\n' || !l.afterCR {
			kept = append(kept, c)
		}
		l.afterCR = c == '\r'
	}
	return len(kept), err
}

// peek returns what comes next, or io.EOF. It drops a byte order mark, which
// files that were joined have in their middle too.
func (t *text) peek(n int) ([]byte, error) {
	next, err := t.Peek(n)
	switch {
	case bytes.HasPrefix(next, []byte(byteOrderMark)):
		_, _ = t.Discard(len(byteOrderMark)) // it is buffered
		return t.peek(n)
	case err != nil && !errors.Is(err, io.EOF):
		return nil, t.at.Errorf("%w", err)
	case len(next) == 0:
		return nil, io.EOF
	}
	return next, nil
}

// appendLine appends the rest of the current line, with its line feed.
func (t *text) appendLine(to []byte) ([]byte, error) {
	for start := len(to); ; {
		part, err := t.ReadSlice('\n')
		switch to = append(to, part...); {
		case len(to)-start > MaxDocument:
			return nil, t.at.Errorf("%w", errDocumentSize)
		case err == nil:
			t.at.Line++
			return to, nil
		case errors.Is(err, io.EOF):
			return to, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, t.at.Errorf("%w", err)
		}
	}
}

// skipToDocument passes over blank lines, comments, directives and document markers.
func (t *text) skipToDocument() (isJSON bool, err error) {
	for {
		next, err := t.peek(lookAhead)
		switch {
		case err != nil:
			return false, err
		case marker.Match(next):
			_, _ = t.Discard(len("---")) // it is buffered
		case blankLine.Match(next) || bytes.HasPrefix(next, []byte("%YAML")):
			if _, err := t.appendLine(nil); err != nil {
				return false, err
			}
		default:
			return jsonStart.Match(next), nil
		}
	}
}

// appendDocumentLine is appendLine, but gives io.EOF at the end of the document.
func (t *text) appendDocumentLine(to []byte) ([]byte, error) {
	next, err := t.peek(len("--- "))
	if err != nil {
		return to, err
	}
	if (next[0] == '-' || next[0] == '.') && marker.Match(next) {
		return to, io.EOF
	}
	return t.appendLine(to)
}
