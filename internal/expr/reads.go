package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/winnow-dev/winnow/internal/kube"
)

// reads is what an expression looks at. It decides how much of each object is
// fetched, so any use that is not plainly narrow counts as reading everything.
type reads struct {
	variables map[Variable]readSet
	loops     bool
}

type readSet uint8

const (
	readsSomething readSet = 1 << iota
	readsBody
	readsManagedFields
)

var metadataFields = []string{
	"name", "generateName", "namespace", "selfLink", "uid", "resourceVersion", "generation", "creationTimestamp",
	"deletionTimestamp", "deletionGracePeriodSeconds", "labels", "annotations", "ownerReferences", "finalizers", "managedFields",
}

func analyse(checked *cel.Ast) (reads, error) {
	root := ast.NavigateAST(checked.NativeRep())
	r := reads{
		variables: map[Variable]readSet{},
		loops:     len(ast.MatchDescendants(root, ast.KindMatcher(ast.ComprehensionKind))) > 0,
	}
	for _, ident := range ast.MatchDescendants(root, ast.KindMatcher(ast.IdentKind)) {
		v := Variable(strings.TrimPrefix(ident.AsIdent(), "."))
		set := readsSomething
		if v == Object || v == NamespaceObject || v == Counterpart {
			var err error
			if set, err = objectReads(ident); err != nil {
				return reads{}, fmt.Errorf("%s.%w", v, err)
			}
		}
		r.variables[v] |= set
	}
	return r, nil
}

func objectReads(object ast.NavigableExpr) (readSet, error) {
	top, metadata := selected(object)
	switch top {
	case "":
		return readsSomething | readsBody | readsManagedFields, nil
	case "apiVersion", "kind":
		return readsSomething, nil
	case "metadata":
	default:
		return readsSomething | readsBody, nil
	}
	name, _ := selected(metadata)
	if name == "" || name == "managedFields" {
		return readsSomething | readsManagedFields, nil
	}
	if !slices.Contains(metadataFields, name) {
		// Under !has(), a misspelt field would match every object.
		nearest := slices.MinFunc(metadataFields, func(a, b string) int { return kube.EditDistance(name, a) - kube.EditDistance(name, b) })
		return 0, fmt.Errorf("metadata has no field %q; did you mean %s?", name, nearest)
	}
	return readsSomething, nil
}

// selected returns the constant field that is taken from e, in any of the forms
// e.f, e.?f, e['f'] and e[?'f'], and the expression that takes it.
func selected(e ast.NavigableExpr) (string, ast.NavigableExpr) {
	parent, ok := e.Parent()
	if !ok {
		return "", nil
	}
	switch parent.Kind() {
	case ast.SelectKind:
		return parent.AsSelect().FieldName(), parent
	case ast.CallKind:
		call := parent.AsCall()
		if !slices.Contains([]string{operators.OptSelect, operators.Index, operators.OptIndex}, call.FunctionName()) || call.Args()[0].ID() != e.ID() {
			break
		}
		if name, ok := call.Args()[1].AsLiteral().(types.String); ok {
			return string(name), parent
		}
	}
	return "", nil
}
