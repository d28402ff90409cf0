package manifest

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
)

var jsonItemsKey = regexp.MustCompile(`"items"\s*:\s*\[$`)

// readJSON cuts one value out of the input by matching brackets, and hands over
// the elements of a top-level array, or of a top-level "items", one at a time.
func readJSON(in *text, out *emitter) error {
	s := &jsonSplitter{out: out, in: in, rest: piece{at: in.at, json: true}}
	for !s.closed {
		c, err := in.ReadByte()
		if errors.Is(err, io.EOF) {
			return in.at.Errorf("not valid JSON: the file ends inside the value that begins on line %d", s.rest.at.Line)
		} else if err != nil {
			return in.at.Errorf("%w", err)
		}
		if err := s.add(c); err != nil {
			return err
		}
		if c == '\n' {
			in.at.Line++
		}
	}
	return out.whole(s.rest)
}

type jsonSplitter struct {
	out        *emitter
	in         *text
	rest, item piece

	depth int
	// itemsDepth is the depth inside the array being split, or 0 outside it.
	itemsDepth                int
	inString, escaped, closed bool
}

func (s *jsonSplitter) add(c byte) error {
	structural := !s.inString
	switch {
	case s.escaped:
		s.escaped = false
	case s.inString && c == '\n':
		return s.in.at.Errorf("not valid JSON: a string is not closed by the end of its line")
	case s.inString:
		s.escaped, s.inString = c == '\\', c != '"'
	case c == '"':
		s.inString = true
	}

	if structural && s.itemsDepth > 0 && s.depth == s.itemsDepth {
		switch c {
		case ',':
			return s.flush()
		case ']', '}':
			if err := s.flush(); err != nil {
				return err
			}
			s.itemsDepth, s.rest.cutLines = 0, s.in.at.Line-s.rest.at.Line-s.rest.cutAfter
		case ' ', '\t', '\n':
			if s.item.text == nil {
				return nil
			}
		}
	}
	into := &s.rest
	if s.itemsDepth > 0 {
		if into = &s.item; into.text == nil {
			*into = piece{at: s.in.at, json: true, text: make([]byte, 0, 1024)}
		}
	}
	if into.text = append(into.text, c); len(into.text) > MaxDocument {
		return into.at.Errorf("%w", errDocumentSize)
	}
	if structural {
		return s.nest(c)
	}
	return nil
}

func (s *jsonSplitter) nest(c byte) error {
	switch c {
	case '}', ']':
		s.depth--
		s.closed = s.depth == 0
	case '{', '[':
		if s.depth++; s.depth-s.itemsDepth > MaxDepth {
			return s.in.at.Errorf("%w", errDepth)
		}
		text := s.rest.text
		if c == '[' && s.itemsDepth == 0 && (s.depth == 1 || s.depth == 2 && jsonItemsKey.Match(text[max(0, len(text)-lookAhead):])) {
			s.itemsDepth, s.rest.cutAfter = s.depth, bytes.Count(text, []byte("\n"))
			s.out.beginList(piece{json: true, text: slices.Concat(text, []byte("]}"))})
		}
	}
	return nil
}

func (s *jsonSplitter) flush() error {
	item := s.item
	if s.item = (piece{}); item.text == nil {
		return nil
	}
	return s.out.item(item)
}
