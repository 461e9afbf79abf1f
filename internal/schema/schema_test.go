package schema

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
)

func compile(t *testing.T, raw string) *Schema {
	t.Helper()
	s, err := Compile(json.RawMessage(raw))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantReport(t *testing.T, s *Schema, data string, lines ...string) {
	t.Helper()
	got := ""
	if err := s.Validate([]byte(data)); err != nil {
		got = err.Error()
	}
	if want := strings.Join(lines, "\n"); got != want {
		t.Errorf("%.200s:\n got %s\nwant %s", data, got, want)
	}
}

func TestEveryViolationInOrder(t *testing.T) {
	s := compile(t, `{"type":"object","required":["z","y"],"additionalProperties":false,"properties":{
		"list":{"items":{"type":"integer"}},"names":{"items":{"propertyNames":{"maxLength":1}}},"a/b":{"const":1}}}`)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			wantReport(t, s, `{"q":1,"p":1,"a/b":2,"names":[{"ab":1},{}],"list":[0,1,"2",3,4,5,6,7,8,9,1.5]}`,
				`missing required property "y"`,
				`missing required property "z"`,
				`property name "ab" is not allowed: got 2 characters, want at most 1`,
				`unknown property "p"`,
				`unknown property "q"`,
				`at /a~1b: got 2, want 1`,
				`at /list/2: got string, want integer`,
				`at /list/10: got number, want integer`)
		})
	}
	wg.Wait()
}

func TestWording(t *testing.T) {
	for _, c := range [][3]string{
		{`{"maximum":9007199254740992}`, `9007199254740993`, "got 9007199254740993, want at most 9007199254740992"},
		{`{"exclusiveMinimum":0.5}`, `0.25`, "got 0.25, want more than 0.5"},
		{`{"enum":["<a>",null]}`, `"b"`, `got "b", want one of "<a>", null`},
		{`{"pattern":"^\\d$"}`, `"b"`, "got \"b\", want a match of `^\\d$`"},
		{`{"format":"date-time"}`, `"today"`, `got "today", want a date-time such as "2006-01-02T15:04:05Z"`},
		{`{"minItems":1000}`, `[]`, "got 0 items, want at least 1000"},
		{`{"anyOf":[{"type":"string"},{"type":"null"}]}`, `1`, "got number, want string or null"},
		{`{"anyOf":[{"type":"string"},{"required":["a"]}]}`, `{}`, `missing required property "a"`},
		{`{"oneOf":[{"required":["a"]},{"required":["b"]}]}`, `{}`, `matches no alternative: (1) missing required property "a" (2) missing required property "b"`},
		{`{"oneOf":[{},{}]}`, `1`, "matches more than one alternative, want exactly one"},
		{`{"$ref":"#"}`, `1`, "the schema refers to itself without end"},
		{`{"additionalProperties":{"type":"null"}}`, `{"\u001b[2J":1}`, `at /\x1b[2J: got number, want null`},
		{`{"$schema":"http://json-schema.org/draft-07/schema#","items":[{"type":"string"}]}`, `[1]`, "at /0: got number, want string"},
	} {
		wantReport(t, compile(t, c[0]), c[1], c[2])
	}
}

func TestMalformed(t *testing.T) {
	s := compile(t, `{"items":{"minimum":0}}`)
	for data, want := range map[string]string{
		``:                               "not valid JSON: unexpected end of JSON input",
		`{"a":`:                          "not valid JSON: unexpected end of JSON input, at the end of `{\"a\":`",
		`{} {}`:                          "not valid JSON: invalid character '{' after top-level value, at the end of `{} {`",
		`{"a":[{"b":1,"\u0062":2}]}`:     `at /a/0: property "b" is given more than once`,
		"{\"\xff\":1,\"\xfe\":2}":        "property \"\ufffd\" is given more than once",
		`[1e999999999999999999999]`:      "at /0: the number has more than 1000 digits",
		`[1e-9999999]`:                   "at /0: the number has more than 1000 digits",
		strings.Repeat("9", maxDigits+1): "the number has more than 1000 digits",
	} {
		wantReport(t, s, data, want)
	}
	err := s.Validate([]byte(strings.Repeat("[", 500) + strings.Repeat("]", 500)))
	if err == nil || !strings.HasSuffix(err.Error(), "nested more than 200 deep") {
		t.Errorf("got %v", err)
	}
}

func TestKeysThatDifferByCase(t *testing.T) {
	for _, draft := range []string{"", `"$schema":"http://json-schema.org/draft-07/schema#",`} {
		s := compile(t, `{`+draft+`"properties":{"sum":{"maximum":5},"env":{"type":"object"}}}`)
		wantReport(t, s, `{"sum":1,"SUM":1000}`, `property "SUM" must be spelled "sum"`)
		wantReport(t, s, `{"ſum":1000}`, `property "ſum" must be spelled "sum"`)
		wantReport(t, s, `{"other":1,"env":{"sum":1,"SUM":2}}`)
	}
}

func TestReportIsBounded(t *testing.T) {
	long := `"` + strings.Repeat("é", 10_000) + `"`
	err := compile(t, `{"items":{"pattern":"^a"}}`).Validate([]byte("[" + strings.Repeat(long+",", 99) + long + "]"))
	lines := strings.Split(err.Error(), "\n")
	if last, want := lines[len(lines)-1], fmt.Sprintf("and %d more", 101-len(lines)); last != want || len(err.Error()) > maxReport+len(want) {
		t.Errorf("got %d bytes, ending in %q", len(err.Error()), last)
	}
}

func TestCompileErrors(t *testing.T) {
	file := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	outside := url.URL{Scheme: "file", Path: filepath.ToSlash(file)}
	for raw, want := range map[string]string{
		``:                                     "not valid JSON",
		`{"type":"text"}`:                      `at /type: `,
		`{"required":true}`:                    "at /required: got boolean, want array",
		`{"properties":{"a":{"minimum":"1"}}}`: "at /properties/a/minimum: got string, want number",
		`{"$ref":"#/$defs/a"}`:                 "#/$defs/a",
		`{"$ref":"other.json"}`:                `refers to "other.json"`,
		`{"$ref":"` + outside.String() + `"}`:  "nothing outside a schema is loaded",
	} {
		if _, err := Compile(json.RawMessage(raw)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), base) {
			t.Errorf("%s: got %v, want an error with %q", raw, err, want)
		}
	}
}

func TestDecode(t *testing.T) {
	type args struct {
		N []int64
		F float64
		S string
	}
	s, _ := ForModel[args]()
	got, err := Decode[args](s, []byte(`{"N":[3.0,1e3,-0.0,9007199254740993.0],"F":2.5,"S":"3.0"}`))
	if want := (args{[]int64{3, 1000, 0, 9007199254740993}, 2.5, "3.0"}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	_, err = Decode[args](s, []byte(`{"N":[1e19],"F":0,"S":""}`))
	if want := "in N: number 10000000000000000000 does not fit in int64"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestADefaultIsOnlyAHint(t *testing.T) {
	type page struct {
		Limit int       `json:"limit,omitempty" jsonschema:"default=10"`
		Deep  bool      `json:"deep,omitempty" jsonschema:"default=true"`
		Since time.Time `json:"since,omitzero" jsonschema:"default=now"`
		Next  *page     `json:"next,omitempty"`
	}
	s, _ := ForModel[map[string][]page]()
	got, err := Decode[map[string][]page](s, []byte(`{"a":[{"limit":0,"next":{"deep":false}}]}`))
	want := map[string][]page{"a": {{Next: &page{}}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestDecodeNeverRoundsAnInteger(t *testing.T) {
	type args struct {
		Any    map[string]any
		Number json.Number
	}
	s, _ := ForModel[args]()
	got, err := Decode[args](s, []byte(`{"Any":{"id":9007199254740993,"list":[1,{"n":2.5}]},"Number":1}`))
	want := args{map[string]any{"id": json.Number("9007199254740993"), "list": []any{1.0, map[string]any{"n": 2.5}}}, "1"}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
}
