package kyverno

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"
)

// membership applies AnyIn, AllIn, AnyNotIn or AllNotIn for one condition.
type membership struct {
	// plainNumbers spells a large number 1000000, where Kyverno has 1e+06.
	plainNumbers bool
	// last is the list searched last. Objects share a list that was looked up,
	// and going through it for each of them would make a scan quadratic.
	last atomic.Pointer[index]
}

// index is a list that is ready to be searched.
type index struct {
	of         []any
	all, globs []string
	exact      sets.Set[string]
}

func newIndex(of []any, texts []string) *index {
	return &index{of: of, all: texts, exact: sets.New(texts...), globs: slices.DeleteFunc(slices.Clone(texts), func(s string) bool { return !isGlob(s) })}
}

func (m *membership) index(list []any) *index {
	// Lists never change, so the same memory is the same list.
	if x := m.last.Load(); x != nil && len(list) > 0 && len(x.of) == len(list) && &x.of[0] == &list[0] {
		return x
	}
	x := newIndex(list, m.texts(list))
	m.last.Store(x)
	return x
}

// meets reports whether the key and some element match, with either as the glob.
func (x *index) meets(key string) (bool, error) {
	if x.exact.Has(key) {
		return true, nil
	}
	candidates := x.globs
	if isGlob(key) {
		candidates = x.all
	}
	for _, value := range candidates {
		if tooCostly(key, value) || tooCostly(value, key) {
			return false, errTooCostly
		}
		if glob(key, value) || glob(value, key) {
			return true, nil
		}
	}
	return false, nil
}

// presence is what a search says of one element. Neither means that it could not be compared.
type presence struct{ in, out bool }

func found(in bool) presence { return presence{in, !in} }

func (m *membership) text(value any) string {
	if n, ok := value.(float64); ok && m.plainNumbers {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	if text, ok := value.(string); ok {
		return text
	}
	return fmt.Sprint(value)
}

func (m *membership) texts(values []any) []string {
	out := make([]string, len(values))
	for i, value := range values {
		out[i] = m.text(value)
	}
	return out
}

func (m *membership) holds(op operator, key, value any) (_ bool, err error) {
	var (
		keys   []string
		search func(string) presence
	)
	meets := func(x *index) func(string) presence {
		return func(key string) presence {
			met, failed := x.meets(key)
			err = cmp.Or(err, failed)
			return found(met)
		}
	}
	list, isList := key.([]any)
	if keys = m.texts(list); !isList {
		if _, isMap := key.(map[string]any); isMap {
			return false, nil
		}
		keys = []string{m.text(key)}
	}

	switch v := value.(type) {
	case []any:
		search = meets(m.index(v))
	case string:
		var elements []string
		low, high, isRange := parseRange(v)
		switch {
		case isList && len(keys) == 1 && keys[0] == v, !isList && glob(v, keys[0]):
			search = func(string) presence { return found(true) }
		case isRange:
			search = func(key string) presence {
				p := inRange(key, low, high)
				if isList && op == "AnyNotIn" {
					return p
				}
				return found(p.in)
			}
		case !json.Valid([]byte(v)) && isList:
			search = meets(newIndex(nil, []string{v}))
		case !json.Valid([]byte(v)):
			search = func(string) presence { return found(false) }
		case json.Unmarshal([]byte(v), &elements) != nil || elements == nil:
			return false, nil
		case isList:
			search = meets(newIndex(nil, elements))
		default:
			search = func(key string) presence { return found(slices.Contains(elements, key)) }
		}
	case bool, int64, float64:
		if !isList || op != "AnyIn" && op != "AnyNotIn" {
			return false, nil
		}
		search = meets(m.index([]any{v}))
	default:
		return false, nil
	}

	negated, every := strings.HasSuffix(string(op), "NotIn"), strings.HasPrefix(string(op), "All")
	for _, key := range keys {
		p := search(key)
		if met := p.in && !negated || p.out && negated; met != every {
			return met, err
		}
	}
	return every, err
}

// parseRange reads <a>-<b>, each bound a signed decimal with an optional unit.
func parseRange(text string) (low, high string, ok bool) {
	bound := func(text string) bool {
		if text != "" && (text[0] == '-' || text[0] == '+') {
			text = text[1:]
		}
		whole := leading(text, unicode.IsDigit)
		rest, pointed := strings.CutPrefix(text[len(whole):], ".")
		fraction := leading(rest, unicode.IsDigit)
		return whole != "" && pointed == (fraction != "") && leading(rest[len(fraction):], unicode.IsLetter) == rest[len(fraction):]
	}
	if text == "" {
		return "", "", false
	}
	low, high, ok = strings.Cut(text[1:], "-")
	low = text[:1] + low
	return low, high, ok && bound(low) && bound(high)
}

func inRange(key, low, high string) presence {
	compare := func(bound string) (int, bool) {
		a, aErr := time.ParseDuration(key)
		b, bErr := time.ParseDuration(bound)
		if aErr == nil && bErr == nil {
			return cmp.Compare(a, b), true
		}
		x, xOK := parseQuantity(key)
		y, yOK := parseQuantity(bound)
		return x.Cmp(y), xOK && yOK
	}
	fromLow, lowOK := compare(low)
	fromHigh, highOK := compare(high)
	return presence{in: lowOK && highOK && fromLow >= 0 && fromHigh <= 0, out: lowOK && fromLow < 0 || highOK && fromHigh > 0}
}
