package kyverno

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"gopkg.in/inf.v0"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/winnow-dev/winnow/internal/compat/jmes"
)

var errByZero = errors.New("division by zero")

func mathFunctions() []jmes.Function {
	functions := []jmes.Function{
		function("sum", "a", func(args []any) (total any, err error) {
			list, _ := args[0].([]any)
			if len(list) == 0 {
				return nil, errors.New("sum needs at least one element")
			}
			total = list[0]
			for i := 1; i < len(list) && err == nil; i++ {
				total, err = calculate("add", total, list[i])
			}
			return total, err
		}),
		function("round", "nn", func(args []any) (any, error) {
			n, _ := args[0].(float64)
			places, _ := args[1].(float64)
			if places < 0 || places != math.Trunc(places) {
				return nil, errors.New("round takes a whole number of places, 0 or more")
			}
			return finite(round(n, places))
		}),
	}
	for _, name := range []string{"add", "subtract", "multiply", "divide", "modulo"} {
		functions = append(functions, function(name, "xx", func(args []any) (any, error) { return calculate(name, args[0], args[1]) }))
	}
	return functions
}

func round(n, places float64) float64 {
	shift := math.Pow(10, places)
	return math.Round(n*shift) / shift
}

func finite(n float64) (any, error) {
	if math.IsNaN(n) || math.IsInf(n, 0) {
		return nil, errors.New("the result is not a number")
	}
	return n, nil
}

// amount reads a number, a quantity or a duration, in that order: "5m" is five thousandths.
func amount(value any) any {
	text, _ := value.(string)
	if q, ok := parseQuantity(text); ok {
		return q
	}
	if d, err := time.ParseDuration(text); err == nil {
		return d
	}
	if _, isNumber := value.(float64); !isNumber {
		return nil
	}
	return value
}

func calculate(op string, left, right any) (any, error) {
	a, b := amount(left), amount(right)
	if _, isNumber := a.(float64); isNumber && op == "multiply" {
		a, b = b, a
	}
	n, byNumber := b.(float64)
	scaling := byNumber && (op == "multiply" || op == "divide")
	switch a := a.(type) {
	case float64:
		if byNumber {
			return calculateNumbers(op, a, n)
		}
	case time.Duration:
		if d, ok := b.(time.Duration); ok && op != "multiply" {
			return calculateDurations(op, a, d)
		}
		if scaling {
			scaled, err := calculateNumbers(op, float64(a), n)
			return asDurationText(scaled, err)
		}
	case resource.Quantity:
		if q, ok := b.(resource.Quantity); ok && op != "multiply" {
			return calculateQuantities(op, a, q)
		}
		if factor, ok := parseQuantity(strconv.FormatFloat(n, 'f', -1, 64)); ok && scaling {
			return scaleQuantity(op, a, factor)
		}
	}
	return nil, fmt.Errorf("%s cannot take these operands: they must be numbers, quantities or durations of one sort", op)
}

func calculateNumbers(op string, a, b float64) (any, error) {
	switch {
	case op == "add":
		return finite(a + b)
	case op == "subtract":
		return finite(a - b)
	case op == "multiply":
		return finite(a * b)
	case b == 0:
		return nil, errByZero
	case op == "divide":
		return finite(a / b)
	case a != math.Trunc(a) || b != math.Trunc(b):
		return nil, errors.New("modulo takes whole numbers")
	}
	return math.Mod(a, b), nil
}

func asDurationText(nanoseconds any, err error) (any, error) {
	n, _ := nanoseconds.(float64)
	if err == nil && math.Abs(n) >= math.MaxInt64 {
		err = fmt.Errorf("%w: the duration is too long", jmes.ErrLimit)
	}
	return time.Duration(n).String(), err
}

func calculateDurations(op string, a, b time.Duration) (any, error) {
	rough, err := calculateNumbers(op, float64(a), float64(b))
	if op == "divide" {
		return rough, err
	}
	if _, err := asDurationText(rough, err); err != nil {
		return nil, err
	}
	switch op {
	case "add":
		return (a + b).String(), nil
	case "subtract":
		return (a - b).String(), nil
	}
	return (a % b).String(), nil
}

func calculateQuantities(op string, a, b resource.Quantity) (any, error) {
	switch op {
	case "add":
		a.Add(b)
	case "subtract":
		a.Sub(b)
	case "divide":
		return calculateNumbers(op, a.AsApproximateFloat64(), b.AsApproximateFloat64())
	default:
		if _, err := calculateNumbers(op, a.AsApproximateFloat64(), b.AsApproximateFloat64()); err != nil || b.Value() == 0 {
			return nil, errors.New("modulo takes whole quantities, and not zero")
		}
		a = *resource.NewQuantity(a.Value()%b.Value(), a.Format)
	}
	return a.String(), nil
}

func scaleQuantity(op string, q, factor resource.Quantity) (any, error) {
	var result inf.Dec
	switch {
	case op == "multiply":
		result.Mul(q.AsDec(), factor.AsDec())
	case factor.IsZero():
		return nil, errByZero
	default:
		result.QuoRound(q.AsDec(), factor.AsDec(), max(q.AsDec().Scale(), factor.AsDec().Scale()), inf.RoundDown)
	}
	return resource.NewDecimalQuantity(result, q.Format).String(), nil
}
