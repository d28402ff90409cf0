package jmes

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kyverno/go-jmespath"
)

const (
	// MaxBuilt is roughly the most bytes that one evaluation may build. Without a
	// limit, a line such as [@,@] | [@,@] | ... would take all the memory there is.
	MaxBuilt = 32 << 20
	// valueBytes is what a value takes in memory besides its content.
	valueBytes = 16

	chargeFunction = "charge value"
)

// ErrLimit marks a failure where the original tool would have had a result. Nothing may take that result's place.
var ErrLimit = errors.New("over a limit")

var errTooMuch = fmt.Errorf("%w: the expression builds more than %d bytes", ErrLimit, MaxBuilt)

// builds reports whether a node can give more than it is given. Every function
// that a dialect adds is charged when it is called.
func builds(n node) bool {
	switch n.NodeType {
	case jmespath.ASTMultiSelectList, jmespath.ASTMultiSelectHash:
		return true
	case jmespath.ASTLiteral:
		// A constant list in a filter is a loop.
		_, isList := n.Value.([]any)
		_, isMap := n.Value.(map[string]any)
		return isList || isMap
	case jmespath.ASTFunctionExpression:
		return n.Value == "map" || n.Value == "to_string"
	}
	return false
}

func budgetFunctions() []Function {
	return []Function{
		{chargeFunction, []Arg{{jmespath.JpAny}}, func(_ time.Time, args []any) (any, error) { return args[0], nil }},
		// The library's join would build its result before it could be charged.
		{"join", []Arg{{jmespath.JpString}, {jmespath.JpArrayString}}, func(_ time.Time, args []any) (any, error) {
			separator, _ := args[0].(string)
			list, _ := args[1].([]any)
			if len(separator)*len(list) > MaxBuilt {
				return nil, errTooMuch
			}
			texts := make([]string, len(list))
			for i, item := range list {
				texts[i], _ = item.(string)
			}
			return strings.Join(texts, separator), nil
		}},
	}
}

// Fits reports whether a value takes no more than about limit bytes as JSON.
func Fits(value any, limit int) bool { return spend(value, &limit, len(`""`)) }

// spend takes a value's size from the budget, and stops as soon as that is gone.
func spend(value any, budget *int, overhead int) bool {
	*budget -= overhead
	switch v := value.(type) {
	case string:
		*budget -= len(v)
	case []any:
		if slices.ContainsFunc(v, func(item any) bool { return !spend(item, budget, overhead) }) {
			return false
		}
	case map[string]any:
		for key, item := range v {
			if *budget -= len(key); !spend(item, budget, overhead) {
				return false
			}
		}
	}
	return *budget >= 0
}
