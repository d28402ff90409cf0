package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/json"
)

// piece is the text of one document or one item.
type piece struct {
	at   Position
	text []byte
	json bool
	// cutLines lines, which held the items of a List, are missing after line cutAfter.
	cutAfter, cutLines int
}

// position turns a line of the piece into one of the file.
func (p piece) position(line int) Position {
	if line > p.cutAfter {
		line += p.cutLines
	}
	return Position{p.at.File, p.at.Line + line - 1}
}

func (p piece) parse() (value any, err error) {
	if err := p.checkEncoding(); err != nil {
		return nil, err
	}
	data := p.text
	if !p.json {
		if data, err = p.yamlToJSON(); err != nil {
			return nil, err
		}
	}
	duplicates, err := json.UnmarshalStrict(data, &value, json.DisallowDuplicateFields)
	if isSyntax, offset := json.SyntaxErrorOffset(err); isSyntax && p.json {
		// What looks like JSON may be YAML in flow style, which kubectl accepts too.
		lenient := p
		lenient.json = false
		if value, yamlErr := lenient.parse(); yamlErr == nil && !bytes.Contains(data, []byte("//")) && !bytes.Contains(data, []byte("/*")) {
			return value, nil
		}
		if strings.HasPrefix(err.Error(), "invalid character '/'") {
			err = errors.New("JSON has no comments")
		}
		return nil, p.position(1+bytes.Count(data[:max(offset-1, 0)], []byte("\n"))).Errorf("not valid JSON: %w", err)
	}
	switch {
	case err != nil:
		return nil, p.at.Errorf("%w", err)
	case len(duplicates) > 0:
		return nil, p.strictError(duplicates[0])
	case !p.json && tooDeep(value, MaxDepth):
		return nil, p.at.Errorf("%w", errDepth)
	}
	return value, nil
}

func (p piece) strictError(err error) error {
	at := p.at
	if fieldErr, ok := err.(json.FieldError); ok { //nolint:errorlint // never wrapped
		at = (&Document{Position: p.at, source: p}).Locate(fieldErr.FieldPath())
	}
	return at.Errorf("%w", err)
}

func tooDeep(value any, left int) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			if left == 0 || tooDeep(child, left-1) {
				return true
			}
		}
	case []any:
		for _, child := range value {
			if left == 0 || tooDeep(child, left-1) {
				return true
			}
		}
	}
	return false
}

// emitter turns the pieces of one document into Documents.
type emitter struct {
	visit func(*Document) error
	// list is what is known so far of the List whose items are being read.
	list map[string]any
	// held are items that have no kind, in a List that gives its own after them.
	held     []piece
	heldSize int
}

// beginList takes the text that precedes a List's items.
func (e *emitter) beginList(head piece) {
	value, _ := head.parse() // a fault shows when the whole is parsed
	e.list, _ = value.(map[string]any)
}

func (e *emitter) item(p piece) error {
	value, err := p.parse()
	if err != nil {
		return err
	}
	if content, ok := value.(map[string]any); ok && content["kind"] == nil && e.list["kind"] == nil {
		if e.heldSize += len(p.text); e.heldSize > MaxDocument {
			return p.at.Errorf("the items have no kind; put the List's apiVersion and kind before them")
		}
		e.held = append(e.held, p)
		return nil
	}
	return e.emit(&Document{Position: p.at, source: p}, value, e.list)
}

// whole takes a document, less any items that were handed over already.
func (e *emitter) whole(p piece) error {
	value, err := p.parse()
	if err != nil {
		return err
	}
	list, _ := value.(map[string]any)
	for _, held := range e.held {
		item, _ := held.parse() // it has parsed before
		if err := e.emit(&Document{Position: held.at, source: held}, item, list); err != nil {
			return err
		}
	}
	return e.emit(&Document{Position: p.at, source: p}, value, nil)
}

// emit visits a value, or its items if it is a List or an array.
func (e *emitter) emit(d *Document, value any, list map[string]any) error {
	switch value := value.(type) {
	case nil:
		return nil
	case []any:
		return e.emitItems(d, "", value, nil)
	case map[string]any:
		kind, _ := value["kind"].(string)
		raw, present := value["items"]
		if items, ok := raw.([]any); ok || present && raw == nil {
			return e.emitItems(d, ".items", items, value)
		} else if kind == "List" || present && strings.HasSuffix(kind, "List") {
			return d.Errorf("a %s needs a list of items", kind)
		}
		// The API server leaves the kind out of the items of a list such as PodList.
		listKind, _ := list["kind"].(string)
		if itemKind, ok := strings.CutSuffix(listKind, "List"); ok && itemKind != "" && kind == "" {
			value["kind"], value["apiVersion"] = itemKind, list["apiVersion"]
		}
		d.Content = value
		return e.visit(d)
	}
	return d.Errorf("expected a manifest, and found plain text or a number")
}

func (e *emitter) emitItems(d *Document, key string, items []any, list map[string]any) error {
	for i, item := range items {
		child := &Document{Position: d.Position, source: d.source, path: fmt.Sprintf("%s%s[%d]", d.path, key, i)}
		if err := e.emit(child, item, list); err != nil {
			return err
		}
	}
	return nil
}
