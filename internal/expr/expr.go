// Package expr compiles and runs the CEL in policies, with the libraries and
// cost limits that Kubernetes gives its own expressions.
package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
)

const (
	// MaxLength is the most bytes in one expression.
	MaxLength = 4096
	// MaxCost is the most that one evaluation may cost, estimated or actual.
	MaxCost = celconfig.PerCallLimit

	// assumedSize stands for the size of every list, map and string that comes
	// from an object. It admits three nested loops and refuses four.
	assumedSize = 32
)

// Variable is a name that an expression may read.
type Variable string

// The variables. Now is a timestamp; the others have no fixed type.
const (
	Object          Variable = "object"
	NamespaceObject Variable = "namespaceObject"
	Now             Variable = "now"
	Counterpart     Variable = "counterpart"
	Key             Variable = "key"
	Entry           Variable = "entry"
)

// Result is the type that an expression must give.
type Result struct {
	name  string
	types []*cel.Type
}

// The result types.
var (
	Bool      = Result{"true or false", []*cel.Type{cel.BoolType}}
	String    = Result{"a string", []*cel.Type{cel.StringType}}
	Scalar    = Result{"a string, an integer or a boolean", []*cel.Type{cel.StringType, cel.IntType, cel.BoolType}}
	Strings   = Result{"a list of strings", []*cel.Type{cel.ListType(cel.StringType), cel.ListType(cel.DynType)}}
	Timestamp = Result{"a timestamp", []*cel.Type{cel.TimestampType, cel.StringType}}
)

// Env is a set of variables that expressions are compiled against.
type Env struct {
	env func() (*cel.Env, error)
}

// NewEnv declares the variables. The work is put off until the first Compile.
func NewEnv(variables ...Variable) *Env {
	return &Env{env: sync.OnceValues(func() (*cel.Env, error) {
		var options []cel.EnvOption
		for _, v := range variables {
			t := cel.DynType
			if v == Now {
				t = cel.TimestampType
			}
			options = append(options, cel.Variable(string(v), t))
		}
		// The version is pinned, so that upgrading a dependency cannot change
		// what a stored policy means.
		return environment.MustBaseEnvSet(version.MajorMinor(1, 34)).NewExpressionsEnv().Extend(options...)
	})}
}

// Compile checks an expression's syntax, type and cost. Its errors are one line each.
func (e *Env) Compile(source string, want Result) (*Program, error) {
	if len(source) > MaxLength {
		return nil, fmt.Errorf("the expression is %d bytes long; the limit is %d", len(source), MaxLength)
	}
	env, err := e.env()
	if err != nil {
		return nil, fmt.Errorf("setting up CEL: %w", err)
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		var messages []string
		for _, issue := range issues.Errors()[:min(len(issues.Errors()), 3)] {
			message := strings.TrimSuffix(issue.Message, " (in container '')")
			messages = append(messages, fmt.Sprintf("%s (line %d, column %d)", message, issue.Location.Line(), issue.Location.Column()+1))
		}
		return nil, errors.New("not valid CEL: " + strings.Join(messages, "; "))
	}
	if got := ast.OutputType(); !got.IsExactType(cel.DynType) && !slices.ContainsFunc(want.types, got.IsExactType) {
		return nil, fmt.Errorf("the expression must give %s, but gives %s", want.name, got)
	}
	cost, err := env.EstimateCost(ast, &library.CostEstimator{SizeEstimator: sizes{}})
	if err != nil {
		return nil, fmt.Errorf("estimating the cost: %w", err)
	}
	if cost.Max > MaxCost {
		return nil, fmt.Errorf("the estimated cost is %d and the limit is %d; nest fewer loops, or loop over less", cost.Max, MaxCost)
	}
	reads, err := analyse(ast)
	if err != nil {
		return nil, err
	}
	p := &Program{Source: source, env: env, ast: ast, reads: reads, want: want}
	if _, err := p.plan(); err != nil {
		return nil, fmt.Errorf("not valid CEL: %w", err)
	}
	return p, nil
}

type sizes struct{}

func (sizes) EstimateSize(checker.AstNode) *checker.SizeEstimate {
	return &checker.SizeEstimate{Max: assumedSize}
}

func (sizes) EstimateCallCost(string, string, *checker.AstNode, []checker.AstNode) *checker.CallEstimate {
	return nil
}

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	Source string

	env *cel.Env
	ast *cel.Ast
	// planned is rebuilt after a garbage collection. It holds a table of every
	// function, some 15 KiB, and most policies are idle most of the time.
	planned atomic.Pointer[weak.Pointer[cel.Program]]
	reads   reads
	want    Result
}

func (p *Program) plan() (cel.Program, error) {
	if ref := p.planned.Load(); ref != nil {
		if program := ref.Value(); program != nil {
			return *program, nil
		}
	}
	program, err := p.env.Program(p.ast, cel.InterruptCheckFrequency(celconfig.CheckFrequency))
	if err == nil {
		p.planned.Store(new(weak.Make(&program)))
	}
	return program, err
}

// Uses reports whether the expression reads the variable. A nil Program reads nothing.
func (p *Program) Uses(v Variable) bool { return p != nil && p.reads.variables[v] != 0 }

// NeedsBody reports whether the expression reads more of the variable than its
// apiVersion, kind and metadata.
func (p *Program) NeedsBody(v Variable) bool { return p != nil && p.reads.variables[v]&readsBody != 0 }
