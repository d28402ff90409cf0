package jmes

import (
	"fmt"

	"github.com/kyverno/go-jmespath"
)

// Shape is an expression in the few forms that can be translated to another language.
type Shape struct {
	Op Op
	// Path is set for Field, and Value for Literal. Name is set for Call.
	Path  []string
	Value any
	Name  string
	Args  []Shape
}

// Op is the form of a Shape.
type Op uint8

// The forms. Other is any that is not listed.
const (
	Other Op = iota
	Field
	Literal
	Call
	Not
	And
	Or
	Equal
	NotEqual
)

// Shape returns the expression's outline.
func (q *Query) Shape() Shape { return shapeOf(q.parsed) }

func shapeOf(n node) Shape {
	if path, ok := fieldPath(n); ok && len(path) > 0 {
		return Shape{Op: Field, Path: path}
	}
	var s Shape
	switch n.NodeType {
	case jmespath.ASTLiteral:
		return Shape{Op: Literal, Value: n.Value}
	case jmespath.ASTFunctionExpression:
		s.Op, s.Name = Call, fmt.Sprint(n.Value)
	case jmespath.ASTNotExpression:
		s.Op = Not
	case jmespath.ASTAndExpression:
		s.Op = And
	case jmespath.ASTOrExpression:
		s.Op = Or
	case jmespath.ASTComparator:
		s.Op = map[string]Op{"tEQ": Equal, "tNE": NotEqual}[fmt.Sprint(n.Value)]
	}
	for _, child := range n.Children {
		s.Args = append(s.Args, shapeOf(child))
	}
	return s
}
