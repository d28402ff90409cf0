package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// splitAbove is the size from which a List is read item by item. A smaller one
// is parsed whole, so that its items can share anchors.
const splitAbove = 256 << 10

var (
	itemsKey  = regexp.MustCompile(`^["']?items["']?:[ \t]*(#.*)?\n$`)
	errorLine = regexp.MustCompile(`(?s)^.*?line (\d+): ([^\n]*).*$`)
)

// usualCauses are what pasting and editing leave behind.
var usualCauses = []struct {
	line    *regexp.Regexp
	message string
}{
	{regexp.MustCompile("^```"), "the line is a Markdown fence; remove it"},
	{regexp.MustCompile(`^\s*(//|/\*)`), "a comment begins with #"},
	{regexp.MustCompile(`^ *\t`), "the line is indented with a tab; use spaces"},
	{regexp.MustCompile(`(^ *|[:-])\x{a0}`), "the line has a no-break space where a plain one belongs"},
}

func readYAML(in *text, out *emitter) error {
	whole := piece{at: in.at}
	for len(whole.text) <= splitAbove {
		var err error
		if whole.text, err = in.appendDocumentLine(whole.text); errors.Is(err, io.EOF) {
			return out.whole(whole)
		} else if err != nil {
			return err
		}
	}

	s := &splitter{out: out, at: whole.at, rest: piece{at: whole.at}}
	for line := range bytes.Lines(whole.text) {
		if err := s.add(line); err != nil {
			return err
		}
	}
	for line := []byte(nil); ; {
		var err error
		if line, err = in.appendDocumentLine(line[:0]); errors.Is(err, io.EOF) {
			return s.end()
		} else if err != nil {
			return err
		}
		if err := s.add(line); err != nil {
			return err
		}
	}
}

// splitter takes the items of a block-style List out of a document, line by line.
// Indentation alone says where one ends.
type splitter struct {
	out        *emitter
	at         Position
	rest, item piece
	inItems    bool
	indent     int // of the items' dashes
}

func (s *splitter) add(line []byte) error {
	defer func() { s.at.Line++ }()
	content := bytes.TrimLeft(line, " ")
	indent := len(line) - len(content)
	if s.inItems && (s.item.text == nil || indent <= s.indent) && !blankLine.Match(content) {
		first := s.item.text == nil
		if err := s.flush(); err != nil {
			return err
		}
		dash := bytes.HasPrefix(content, []byte("- ")) || bytes.HasPrefix(content, []byte("-\n"))
		if s.inItems = dash && (first || indent == s.indent); s.inItems {
			s.indent, s.item = indent, piece{at: s.at, text: bytes.Clone(line)}
			// Without its dash, an item is a document that happens to be indented.
			s.item.text[indent] = ' '
			return nil
		}
	}
	into := &s.rest
	if s.item.text != nil {
		into = &s.item
	}
	if into.text = append(into.text, line...); len(into.text) > MaxDocument {
		return into.at.Errorf("%w", errDocumentSize)
	}
	if !s.inItems && indent == 0 && itemsKey.Match(line) {
		s.inItems = true
		s.out.beginList(s.rest)
	}
	return nil
}

func (s *splitter) flush() error {
	item := s.item
	if s.item = (piece{}); item.text == nil {
		return nil
	}
	s.rest.cutAfter, s.rest.cutLines = bytes.Count(s.rest.text, []byte("\n")), s.rest.cutLines+s.at.Line-item.at.Line
	return s.out.item(item)
}

func (s *splitter) end() error {
	if err := s.flush(); err != nil {
		return err
	}
	return s.out.whole(s.rest)
}

// yamlToJSON reads YAML as kubectl does, but refuses a key that is given twice.
func (p piece) yamlToJSON() ([]byte, error) {
	convert := yaml.YAMLToJSONStrict
	if bytes.Contains(p.text, []byte("<<")) || bytes.IndexByte(p.text, '&') >= 0 && bytes.IndexByte(p.text, '*') >= 0 {
		var root yamlv3.Node
		if err := yamlv3.Unmarshal(p.text, &root); err != nil {
			return nil, p.yamlError(err)
		}
		budget := MaxDocument
		if line, err := checkNode(&root, 0, &budget); err != nil {
			return nil, p.position(line).Errorf("%w", err)
		}
		// The strict parser takes a key that overrides a merged one for a duplicate.
		convert = yaml.YAMLToJSON
	}
	data, err := convert(p.text)
	if err != nil {
		return nil, p.yamlError(err)
	}
	return data, nil
}

// checkNode measures a node with its aliases expanded, and gives up as soon as
// a limit is passed.
func checkNode(n *yamlv3.Node, depth int, budget *int) (line int, err error) {
	if *budget -= len(n.Value) + 2; *budget < 0 {
		return n.Line, fmt.Errorf("with its aliases expanded, %w", errDocumentSize)
	}
	if depth > MaxDepth+1 {
		return n.Line, errDepth
	}
	if n.Alias != nil {
		if _, err := checkNode(n.Alias, depth, budget); err != nil {
			return n.Line, err
		}
	}
	var keys map[string]bool
	if n.Kind == yamlv3.MappingNode {
		keys = map[string]bool{}
	}
	for i, child := range n.Content {
		if keys != nil && i%2 == 0 && child.Value != "<<" {
			if keys[child.Value] {
				return child.Line, fmt.Errorf("key %q is given twice", child.Value)
			}
			keys[child.Value] = true
		}
		if line, err := checkNode(child, depth+1, budget); err != nil {
			return line, err
		}
	}
	return 0, nil
}

// yamlError moves the parser's line into the file's numbering, and names the
// usual causes that the parser does not.
func (p piece) yamlError(err error) error {
	line, message := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if match := errorLine.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		message = match[2]
	}
	switch {
	case strings.Contains(message, "exceeded max depth"):
		message = errDepth.Error()
	case strings.Contains(message, "already set in map"):
		message = strings.Replace(message, "already set in map", "is given twice; is a --- missing between two documents?", 1)
	case strings.Contains(message, "map key"), strings.Contains(message, "cannot decode"):
		// The parser would quote the value, which may be a Secret's.
		message = "a key or a tagged value is not valid; a template must be rendered first"
		line = max(1, p.firstLine(func(text string) bool { return strings.Contains(text, "{{") }))
	case strings.Contains(message, "control characters"):
		line = max(1, p.firstLine(func(text string) bool {
			return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' || r >= 0x7f && r < 0xa0 })
		}))
	case strings.Contains(message, "unknown anchor"):
		message += fmt.Sprintf("; an alias cannot reach another document, or another item of a List over %d KiB", splitAbove>>10)
	default:
		for _, cause := range usualCauses {
			if found := p.firstLine(cause.line.MatchString); found > 0 && found <= line+1 {
				line, message = found, cause.message
				break
			}
		}
	}
	return p.position(line).Errorf("not valid YAML: %s", message)
}

// checkEncoding refuses bytes that are not UTF-8, which the JSON parser would replace in silence.
func (p piece) checkEncoding() error {
	if utf8.Valid(p.text) {
		return nil
	}
	return p.position(p.firstLine(func(text string) bool { return !utf8.ValidString(text) })).Errorf("the text is neither UTF-8 nor UTF-16; save the file as UTF-8")
}

// firstLine returns the number of the first line that matches, or 0.
func (p piece) firstLine(match func(string) bool) int {
	number := 0
	for line := range strings.Lines(string(p.text)) {
		if number++; match(line) {
			return number
		}
	}
	return 0
}
