package jmes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kyverno/go-jmespath"
)

const (
	orderFunction  = "order values"
	valuesFunction = "map values"
)

// NewPython returns JMESPath as Python's library has it: a missing key is null,
// no error is swallowed, and < and > also order strings. Numbers must be float64.
func NewPython() *Dialect {
	anything := Arg{jmespath.JpAny}
	d := NewDialect(
		Function{orderFunction, []Arg{anything, anything, anything}, order},
		Function{valuesFunction, []Arg{anything}, mapValues},
	)
	d.rewrite = asPython
	return d
}

func asPython(n node) node {
	pipe := func(steps ...node) node { return node{NodeType: jmespath.ASTPipe, Children: steps} }
	switch n.NodeType {
	case jmespath.ASTField:
		// A pipe turns a missing key into null.
		return pipe(n)
	case jmespath.ASTValueProjection:
		return node{NodeType: jmespath.ASTProjection, Children: []node{call(valuesFunction, n.Children[0]), n.Children[1]}}
	case jmespath.ASTFilterProjection, jmespath.ASTFlatten:
		// These drop an error on their left, and a pipe does not.
		left := n.Children[0]
		n.Children[0] = node{NodeType: jmespath.ASTCurrentNode}
		return pipe(left, n)
	case jmespath.ASTComparator:
		if op := fmt.Sprint(n.Value); op != "tEQ" && op != "tNE" {
			return call(orderFunction, node{NodeType: jmespath.ASTLiteral, Value: op}, n.Children[0], n.Children[1])
		}
	}
	return n
}

func order(_ time.Time, args []any) (any, error) {
	leftText, leftIsText := args[1].(string)
	rightText, rightIsText := args[2].(string)
	left, leftIsNumber := args[1].(float64)
	right, rightIsNumber := args[2].(float64)
	switch {
	case !leftIsText && !leftIsNumber || !rightIsText && !rightIsNumber:
		return nil, nil
	case leftIsText != rightIsText:
		return nil, errors.New("a string and a number cannot be ordered")
	}
	sign := cmp.Or(cmp.Compare(leftText, rightText), cmp.Compare(left, right))
	switch args[0] {
	case "tLT":
		return sign < 0, nil
	case "tLTE":
		return sign <= 0, nil
	case "tGT":
		return sign > 0, nil
	case "tGTE":
		return sign >= 0, nil
	}
	return nil, fmt.Errorf("unknown comparison %v", args[0])
}

func mapValues(_ time.Time, args []any) (any, error) {
	object, ok := args[0].(map[string]any)
	if !ok {
		return nil, nil
	}
	values := make([]any, 0, len(object))
	for _, key := range slices.Sorted(maps.Keys(object)) {
		values = append(values, object[key])
	}
	return values, nil
}

// Truthy reports whether Python takes a value as true.
func Truthy(value any) bool {
	switch v := value.(type) {
	case bool:
		return v
	case float64:
		return v != 0
	case string:
		return v != ""
	case []any:
		return len(v) > 0
	case map[string]any:
		return len(v) > 0
	}
	return false
}
