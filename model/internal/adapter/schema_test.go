package adapter

import (
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
)

func TestShapeOf(t *testing.T) {
	with := func(property string) string {
		return `{"type":"object","additionalProperties":false,"required":["a"],"properties":{"a":` + property + `}}`
	}
	for schema, want := range map[string]Shape{
		with(`{"type":"array","items":` + with(`{"type":"string","enum":["x"]}`) + `}`): {Object: true, Fixed: true, Plain: true},

		with(`{"type":"integer","minimum":1}`):                           {Object: true, Fixed: true},
		with(`{"type":"object","properties":{"b":{"type":"number"}}}`):   {Object: true, Fixed: true, Optional: 1},
		with(`{"type":"object","additionalProperties":{"type":"null"}}`): {Object: true},
		with(`{"type":"object"}`):                                        {Object: true},
		with(`{"type":"array"}`):                                         {Object: true},
		with(`{"type":["string","null"]}`):                               {Object: true},
		with(`{"$ref":"#"}`):                                             {Object: true},
		with(`true`):                                                     {Object: true},
		`{"type":"string"}`:                                              {Fixed: true, Plain: true},
		`{`:                                                              {},
	} {
		if got := ShapeOf([]byte(schema)); got != want {
			t.Errorf("%s: got %+v, want %+v", schema, got, want)
		}
	}
}

func TestParameters(t *testing.T) {
	const also = `The arguments must also match this JSON Schema: `
	for schema, want := range map[string]string{
		``:                  `{"type":"object","properties":{}}`,
		`{"type":"object"}`: `{"type":"object","properties":{}}`,
		`{"type":"object","properties":{"b":{"anyOf":[true,{"type":["array","null"]}]},"a":false,"required":{"required":true}}}`: `{"type":"object",` +
			`"properties":{"b":{"anyOf":[{},{"type":["array","null"],"items":{}}]},"a":{"not":{}},"required":{}}}`,
		`{"description":"D.","properties":{"a":{}},"not":true}`: `{"description":"D.\n\n` + also + `{\"not\":true}","properties":{"a":{}},"type":"object"}`,
		`{"properties":{"a":{}},"oneOf":[{"properties":{"a":{"x":2},"k":{"x":3}}},{"properties":{"k":{"x":4}}}]}`: `{"properties":{"a":{},` +
			`"k":{"anyOf":[{"x":3},{"x":4}]}},"type":"object","description":"` + also +
			`{\"oneOf\":[{\"properties\":{\"a\":{\"x\":2},\"k\":{\"x\":3}}},{\"properties\":{\"k\":{\"x\":4}}}]}"}`,
	} {
		var p Prompt
		if err := p.offer(model.ToolSpec{Schema: []byte(schema)}, false); err != nil {
			t.Fatal(err)
		}
		if got := string(p.Tools[0].Schema); got != want {
			t.Errorf("%s:\n got %s\nwant %s", schema, got, want)
		}
	}
}
