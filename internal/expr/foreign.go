package expr

import "github.com/google/cel-go/cel"

// Reads says whether an expression that was checked in another environment reads
// a variable at all, and whether it reads more of it than its metadata.
func Reads(checked *cel.Ast, v Variable) (used, body bool, err error) {
	r, err := analyse(checked)
	p := &Program{reads: r}
	return p.Uses(v), p.NeedsBody(v), err
}
