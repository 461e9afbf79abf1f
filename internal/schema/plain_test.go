package schema

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func list(t *rapid.T, most int, item func() string) string {
	items := make([]string, rapid.IntRange(0, most).Draw(t, "n"))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, ", ")
}

func pick(t *rapid.T, from ...string) string { return rapid.SampledFrom(from).Draw(t, "pick") }

func someValue(t *rapid.T, depth int) string {
	switch kind := pick(t, "scalar", "object", "array"); {
	case depth > 0 && kind == "object":
		return "{" + list(t, 3, func() string { return pick(t, `"a"`, `"b"`, `"A"`, `"\u0061"`) + ":" + someValue(t, depth-1) }) + "}"
	case depth > 0 && kind == "array":
		return "[" + list(t, 2, func() string { return someValue(t, depth-1) }) + "]"
	}
	return pick(t, "1", `"x"`, "0", "-0.5", "0.5", "2", "2.5", "3", "1.0", "1.5e1", "1e1", "1.0e9999", "99999999999999999999", `"\u0078"`, `"y\""`, "true", "false", "null")
}

func TestPlainAcceptsOnlyWhatIsValid(t *testing.T) {
	values := rapid.Custom(func(t *rapid.T) string { return someValue(t, 2) })
	var texts []string
	for seed := range 1000 {
		texts = append(texts, values.Example(seed))
	}
	accepted := 0
	for _, leaf := range []string{
		`{}`, `false`, `{"type":"boolean"}`, `{"type":"integer"}`, `{"type":"number"}`, `{"type":"string"}`, `{"type":"array"}`, `{"type":"object"}`,
		`{"type":"integer","minimum":1,"maximum":2}`, `{"type":"number","minimum":0,"maximum":2}`, `{"type":"number","maximum":0.25}`,
		`{"type":"string","enum":["x"]}`, `{"type":"string","enum":[]}`, `{"type":"integer","enum":[2,"x"]}`, `{"type":"string","minLength":2}`,
	} {
		for _, form := range []string{
			`@`, `{"type":"array","items":@}`, `{"type":"string","items":@,"properties":{"a":@}}`,
			`{"type":"object","properties":{"a":@,"b":@},"required":["b"],"additionalProperties":false}`,
			`{"type":"object","properties":{"a":@}}`, `{"type":"object","properties":{"a":@},"required":["c"]}`,
		} {
			s := compile(t, strings.ReplaceAll(form, "@", leaf))
			full := &Schema{compiled: s.compiled}
			for _, text := range texts {
				if s.plain.accepts(&parser{text: text}) {
					accepted++
					if err := full.Validate([]byte(text)); err != nil {
						t.Fatalf("%s accepts %s: %v", s.raw, text, err)
					}
				}
			}
		}
	}
	if accepted < 1000 {
		t.Errorf("only %d values were accepted", accepted)
	}
}

func TestPlainArgumentsBuildNoValue(t *testing.T) {
	s, _ := ForModel[struct {
		Path  string   `jsonschema:"description=Where"`
		Mode  string   `jsonschema:"enum=r,enum=w"`
		Lines []uint16 `jsonschema:"minimum=1"`
		Scale float64
		Force bool
	}]()
	data := []byte(`{"Path":"a\nb","Mode":"w","Lines":[1,20],"Scale":1.5,"Force":false}`)
	// The race detector adds a few. The validator makes dozens.
	if n := testing.AllocsPerRun(100, func() { _ = s.Validate(data) }); n > 5 {
		t.Errorf("%v allocations", n)
	}
}
