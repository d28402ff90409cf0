package kyverno

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestOperators(t *testing.T) {
	// Each line is a key, an operator, a value and the result. An i marks an integer of the object.
	const table = `
		null NotEquals "a" false; null AllNotIn ["a"] false
		true Equals true true; true Equals "true" false; [1,2] Equals [1,2] true; [1,2] Equals [2,1] false; {"a":1} Equals {"a":1} true
		5 Equals "5" true; i5 Equals 5 true; i5 Equals "5.0" false; 5 Equals "5.0" true; "5" Equals 5 false; "5" Equals "*" false
		"1h" Equals "60m" true; "1m" Equals 60.9 true; "1Gi" Equals "1024Mi" true; "web-1" Equals "web-?" true; "web-?" Equals "web-1" false
		"a" NotEquals "b" true; "a" NotEquals 1 true; "a" NotEquals "*" false; "5" NotEquals "" true; "5" NotEquals "6" true
		"5" NotEquals "abc" false; i5 NotEquals 5.5 false; "1e345678" Equals "1e345678" true; "1e345678" Equals "1e345679" false
		2 GreaterThan 1 true; 2 GreaterThan 2 false; i2 GreaterThanOrEquals 2 true; 2 LessThan "3" true; 90 GreaterThan "1m" true; 1 LessThanOrEquals 1 true
		"25h" GreaterThan "24h" true; "2Gi" GreaterThan "2G" true; "10" GreaterThan 9 true; "90" GreaterThan "1m0s" true; "1.10.0" GreaterThan "1.9.0" true
		"8d" GreaterThan "7d" false; "8d" LessThan "7d" false; "1Gi" GreaterThan 1 false; "500m" GreaterThan 1 true; "v1.1.0" GreaterThan "v1.0.0" false
		"2027-01-02T00:00:00Z" GreaterThan "2027-01-01T00:00:00Z" false; true GreaterThan 0 false; "NaN" LessThan 1 false
		"2h" DurationGreaterThan 3600 true; "0" DurationLessThan "1s" true; 60 DurationGreaterThanOrEquals "1m" true; "1m" DurationLessThanOrEquals "59s" false
		"2d" DurationGreaterThan "1h" false; "1h" DurationGreaterThan 1e30 false
		"a" AnyIn ["a","b"] true; "a" AllIn ["b"] false; "a" AnyNotIn ["b"] true; "a" AllNotIn ["*"] false; "a*" AnyIn ["ab"] true; i5 AnyIn [5] true; true AnyIn ["true"] true
		"ab" AnyIn "a*" true; 5 AnyIn "1-10" true; 11 AnyNotIn "1-10" true; -3 AnyIn "-5--1" true; "90m" AnyIn "1h-2h" true; "1Gi" AnyIn "1Mi-2Gi" true; "x" AnyNotIn "1-10" true
		"a" AnyIn "[\"a\"]" true; "ab" AnyIn "[\"a*\"]" false; "a" AnyNotIn "5" false; "a" AnyNotIn "b" true; "a" AnyNotIn 5 false; {"a":1} AnyNotIn ["a"] false; i1000000 AnyIn [1000000] false
		["a","b"] AnyIn ["b"] true; ["a","b"] AllIn ["b"] false; ["a","b"] AnyNotIn ["b"] true; ["a","b"] AllNotIn ["b"] false; ["a","b"] AllNotIn "c" true
		[] AnyIn ["a"] false; [] AllIn ["a"] true; [] AnyNotIn ["a"] false; [] AllNotIn ["a"] true
		["5"] AllIn "5" true; ["5","6"] AnyIn "5" false; [1,20] AnyNotIn "1-10" true; ["x"] AnyNotIn "1-10" false; [5] AnyIn 5 true; [5] AllIn 5 false; ["a"] AllNotIn null false`
	read := func(text string) (value any) {
		text, integer := strings.CutPrefix(text, "i")
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(text, err)
		}
		if n, ok := value.(float64); ok && integer {
			return int64(n)
		}
		return value
	}
	for line := range strings.FieldsFuncSeq(table, func(r rune) bool { return r == ';' || r == '\n' }) {
		w := strings.Fields(line)
		op, known := parseOperator(w[1])
		if got, err := op.holds(read(w[0]), read(w[2]), &membership{}); !known || err != nil || got != (w[3] == "true") {
			t.Errorf("%s: got %t, %v", line, got, err)
		}
	}
}

func TestFunctions(t *testing.T) {
	c, err := NewCompiler(Options{TimeZone: "Europe/Berlin"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	const noon = "'2027-01-31T12:00:00Z'"
	for source, want := range map[string]string{
		"[time_now(), time_now_utc()]":                                                            `["2027-01-31T13:00:00+01:00","2027-01-31T12:00:00Z"]`,
		"time_since('', '2027-01-31T10:30:00Z', '')":                                              `"1h30m0s"`,
		"time_since('2006-01-02', '2027-01-30', '2027-01-31')":                                    `"24h0m0s"`,
		"time_diff(" + noon + ", '2027-01-31T11:00:00Z')":                                         `"-1h0m0s"`,
		"time_add('2027-01-31T12:00:00+02:00', '1h')":                                             `"2027-01-31T13:00:00+02:00"`,
		"time_truncate('2027-01-31T12:40:00Z', '1h')":                                             `"2027-01-31T12:00:00Z"`,
		"[time_parse('1', '86400'), time_parse('02.01.2006', '31.01.2027')]":                      `["1970-01-02T00:00:00Z","2027-01-31T00:00:00Z"]`,
		"[time_utc(time_now()), time_to_cron(time_now())]":                                        `["2027-01-31T12:00:00Z","0 13 31 1 0"]`,
		"[time_before(" + noon + ", time_now()), time_after('2028-01-01T00:00:00Z', time_now())]": "[false,true]",
		"time_between(time_now(), " + noon + ", '2028-01-01T00:00:00Z')":                          "false",
		"time_add(time_now(), '1d')":                                                              "error", "time_now('x')": "error", "time_since('', 'x', '')": "error",
		"[compare('a', 'b'), equal_fold('a', 'A'), to_boolean('TRUE')]": "[-1,true,true]", "to_boolean('1')": "error",
		"[replace('aaa', 'a', 'b', `2`), replace_all('aa', 'a', 'b')]":                                                              `["bba","bb"]`,
		"[to_upper('a'), to_lower('A'), trim('-a-', '-'), trim_prefix('ab', 'a')]":                                                  `["A","a","a","b"]`,
		"[split('a,b', ','), truncate('äöü', `2`), path_canonicalize('/a//b/../c')]":                                                `[["a","b"],"äö","/a/c"]`,
		"[regex_match('^1', `12`), pattern_match('a*', 'ab'), semver_compare('1.2.0', '>=1.0.0 <2.0.0')]":                           "[true,true,true]",
		"[regex_replace_all('(a)', 'a', '${1}b'), regex_replace_all_literal('a', 'a', '$1')]":                                       `["ab","$1"]`,
		"[label_match({a: 'x'}, {a: 'x', b: 'y'}), label_match({a: 'x'}, {b: 'x'})]":                                                "[true,false]",
		"[add(`1`, `2`), subtract('1h', '30s'), multiply(`2`, '1Gi'), divide('1h', '30s'), modulo(`7`, `4`)]":                       `[3,"59m30s","2Gi",120,3]`,
		"[add('5m', '5m'), divide('1Gi', `2`), multiply('1h', `1.5`), modulo('10', '4'), sum(['1Ki', '1Ki']), round(`1.256`, `2`)]": `["10m","512Mi","1h30m0s","2","2Ki",1.26]`,
		"add('1h', '5m')": "error", "divide(`1`, `0`)": "error", "modulo(`1.5`, `1`)": "error", "multiply('2000000h', `2`)": "error",
		`[parse_json('{"a":1}').a, parse_yaml('a: [b]').a, lookup({a: 'x'}, 'a'), lookup(['x'], ` + "`1`)]": `[1,["b"],"x",null]`,
		"[items({b: 'y', a: 'x'}, 'k', 'v'), object_from_lists(['a', 'b'], ['x'])]":                         `[[{"k":"a","v":"x"},{"k":"b","v":"y"}],{"a":"x","b":null}]`,
		"[base64_decode(base64_encode('a')), md5('a'), image_normalize('nginx')]":                           `["a","0cc175b9c0f1b6a831c399e269772661","docker.io/nginx:latest"]`,
		"join('-', ['a', 'b'])": `"a-b"`,
		"absent":                "error", "absent || 'x'": `"x"`, "contains([{a: 'x'}], {a: 'x'})": "error",
	} {
		q, err := c.dialect().Compile(source)
		if err != nil {
			t.Fatal(source, err)
		}
		got := []byte("error")
		if result, err := q.Run(map[string]any{}, time.Date(2027, 1, 31, 12, 0, 0, 0, time.UTC)); err == nil {
			got, _ = json.Marshal(result)
		}
		if string(got) != want {
			t.Errorf("%s gives %s, want %s", source, got, want)
		}
	}
}
