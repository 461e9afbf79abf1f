package schema_test

import (
	"testing"

	"github.com/deepgraph-go/deepgraph/internal/schema"
)

func TestWrapKeepsWhatASchemaMeans(t *testing.T) {
	for _, c := range []struct{ schema, valid, invalid string }{
		{`{"type":"array","items":{"$ref":"#n"},"$defs":{"n":{"$anchor":"n","type":"integer"}}}`, `[1]`, `["x"]`},
		{`{"type":"array","items":{"$ref":"#/$defs/n"},"$defs":{"n":{"type":"integer"}}}`, `[1]`, `["x"]`},
		{`{"type":"array","items":{"$ref":"#"}}`, `[[],[[]]]`, `[{"value":[]}]`},
		{`{"prefixItems":[{"type":"integer"},{"$ref":"#/prefixItems/0"}]}`, `[1,2]`, `[1,"x"]`},
		{`{"enum":[[{"$ref":"#/x"}]]}`, `[{"$ref":"#/x"}]`, `[]`},
		{`{"$id":"urn:x:y","type":"array","items":{"$ref":"#"}}`, `[[]]`, `[1]`},
	} {
		inner, err := schema.Compile([]byte(c.schema))
		if err != nil {
			t.Fatal(err)
		}
		wrapped, err := schema.Compile(inner.Wrap("value"))
		if err != nil {
			t.Fatalf("%s: %v", c.schema, err)
		}
		if wrapped.Validate([]byte(`{"value":`+c.valid+`}`)) != nil || wrapped.Validate([]byte(`{"value":`+c.invalid+`}`)) == nil {
			t.Errorf("%s became %s", c.schema, wrapped.JSON())
		}
	}
}

func TestEquivalent(t *testing.T) {
	const base = `{"description":"a","required":["title","n"],"properties":{"title":{"type":"string"},"n":{"default":{"title":"x"}}}}`
	for other, want := range map[string]bool{
		`{"required":["n","title"],"properties":{"n":{"default":{"title":"x"}},"title":{"type":"string","title":"T"}}}`:     true,
		`{"required":["n","title"],"properties":{"n":{"default":{"title":"x"}},"title":{"type":"number"}}}`:                 false,
		`{"required":["n","title"],"properties":{"n":{"default":{"title":"y"}},"title":{"type":"string"}}}`:                 false,
		`{"required":["n"],"properties":{"n":{"default":{"title":"x"}},"title":{"type":"string"}}}`:                         false,
		`{"$schema":"x","required":["n","title"],"properties":{"n":{"default":{"title":"x"}},"title":{"type":"str"}}}`:      true,
		`{"required":["n","title"],"properties":{"n":{"default":{"title":"x"}},"title":{"type":"string","nullable":true}}}`: false,
	} {
		if schema.Equivalent([]byte(base), []byte(other)) != want {
			t.Errorf("for %s, want %v", other, want)
		}
	}
}
