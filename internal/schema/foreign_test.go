package schema

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestForeignSchemas(t *testing.T) {
	for _, c := range []struct {
		property, valid, invalid string
		sound                    bool // Upgrading alone is enough.
	}{
		{`{"items":[{"type":"string"}],"additionalItems":false}`, `["a"]`, `["a","b"]`, true},
		{`{"minimum":0,"exclusiveMinimum":true,"maximum":5,"exclusiveMaximum":false}`, `5`, `0`, true},
		{`{"type":"STRING","nullable":true}`, `null`, `1`, true},
		{`{"type":"int","maximum":9007199254740993}`, `9007199254740993`, `9007199254740994`, true},
		{`{"required":false,"properties":{"a":{"required":true}}}`, `{"a":1}`, `{}`, true},
		{`{"properties":{"items":{"const":{"type":"int"}}}}`, `{"items":{"type":"int"}}`, `{"items":{"type":"integer"}}`, true},
		{`{"type":"any","minLength":2}`, `"ab"`, `"a"`, false},
		{`{"type":"string","$ref":"#/$defs/gone"}`, `"a"`, `1`, false},
		{`{"type":"string","$ref":"other.json#/a"}`, `"a"`, `1`, false},
		{`{"$ref":"#/properties/n","minimum":null}`, `1`, `"a"`, false},
		{`{"type":"string","pattern":"^(?!a)","enum":"a","maxLength":"5"}`, `"a"`, `1`, false},
		{`{"type":"string","oneOf":[{"pattern":"(?=a)"},{"pattern":"(?=b)"}],"not":{"pattern":"(?=c)"}}`, `"a"`, `1`, false},
		{`{"type":"object","patternProperties":{"(?!x)":{}},"additionalProperties":false}`, `{"a":1}`, `1`, false},
		{`{"properties":{"a":"string"},"required":["a","a",1],"anyOf":[]}`, `{"a":1}`, `{}`, false},
		{`{"type":"object","properties":[],"required":null}`, `{}`, `[]`, false},
	} {
		raw := json.RawMessage(`{"$schema":"urn:made-up","properties":{"n":{"type":"integer"},"v":` + c.property + `}}`)
		s, err := Compile(Upgrade(raw))
		if (err == nil) != c.sound {
			t.Errorf("%s: upgrading gave %v", c.property, err)
		}
		if err != nil {
			s = compile(t, string(Loosen(raw)))
		}
		wantReport(t, s, `{"v":`+c.valid+`}`)
		if s.Validate([]byte(`{"v":`+c.invalid+`}`)) == nil {
			t.Errorf("%s accepts %s", s.JSON(), c.invalid)
		}
	}
}

// FuzzLoosen checks that any JSON at all becomes a usable schema of arguments.
func FuzzLoosen(f *testing.F) {
	for _, seed := range []string{
		`null`, `true`, `[]`, `{"type":"string"}`, `{"properties":null}`, `{"$ref":"#"}`, `{"$dynamicRef":"#a"}`,
		`{"properties":{"a":{"$anchor":"x"},"b":{"$anchor":"x"}}}`, `{"x":{"type":1},"$ref":"#/x"}`,
		strings.Repeat(`{"items":`, 300) + "{}" + strings.Repeat("}", 300),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if s := compile(t, string(Loosen(raw))); !s.IsObject() {
			t.Errorf("%s became %s", raw, s.JSON())
		}
	})
}
