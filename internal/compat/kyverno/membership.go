package kyverno

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// membership applies AnyIn, AllIn, AnyNotIn or AllNotIn.
type membership struct {
	op           operator
	plainNumbers bool
}

// presence is what a search says of one element. Neither means that it could not be compared.
type presence struct{ in, out bool }

func found(in bool) presence { return presence{in, !in} }

func (m membership) text(value any) string {
	if n, ok := value.(float64); ok && m.plainNumbers {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	if text, ok := value.(string); ok {
		return text
	}
	return fmt.Sprint(value)
}

func (m membership) texts(values []any) []string {
	out := make([]string, len(values))
	for i, value := range values {
		out[i] = m.text(value)
	}
	return out
}

func (m membership) holds(key, value any) (_ bool, err error) {
	var (
		keys   []string
		search func(string) presence
	)
	meets := func(values []string) func(string) presence {
		return func(key string) presence {
			return found(slices.ContainsFunc(values, func(value string) bool {
				if tooCostly(key, value) || tooCostly(value, key) {
					err = errTooCostly
				}
				return err != nil || glob(key, value) || glob(value, key)
			}))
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
		search = meets(m.texts(v))
	case string:
		var elements []string
		low, high, isRange := parseRange(v)
		switch {
		case isList && len(keys) == 1 && keys[0] == v, !isList && glob(v, keys[0]):
			search = func(string) presence { return found(true) }
		case isRange:
			search = func(key string) presence {
				p := inRange(key, low, high)
				if isList && m.op == "AnyNotIn" {
					return p
				}
				return found(p.in)
			}
		case !json.Valid([]byte(v)) && isList:
			search = meets([]string{v})
		case !json.Valid([]byte(v)):
			search = func(string) presence { return found(false) }
		case json.Unmarshal([]byte(v), &elements) != nil || elements == nil:
			return false, nil
		case isList:
			search = meets(elements)
		default:
			search = func(key string) presence { return found(slices.Contains(elements, key)) }
		}
	case bool, int64, float64:
		if !isList || m.op != "AnyIn" && m.op != "AnyNotIn" {
			return false, nil
		}
		search = meets([]string{m.text(v)})
	default:
		return false, nil
	}

	negated, every := strings.HasSuffix(string(m.op), "NotIn"), strings.HasPrefix(string(m.op), "All")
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
