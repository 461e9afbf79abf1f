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
		`{"type":"object"}`: `{"properties":{},"type":"object"}`,
		`{"type":"object","properties":{"b":{"anyOf":[]},"a":{}}}`: `{"type":"object","properties":{"b":{"anyOf":[]},"a":{}}}`,
		`{"description":"D.","properties":{"a":{}},"not":true}`:    `{"description":"D.\n\n` + also + `{\"not\":true}","properties":{"a":{}}}`,
		`{"properties":{"a":1},"oneOf":[{"properties":{"a":2,"k":3}},true,{"properties":{"k":4}}]}`: `{"description":"` + also +
			`{\"oneOf\":[{\"properties\":{\"a\":2,\"k\":3}},true,{\"properties\":{\"k\":4}}]}","properties":{"a":1,"k":{"anyOf":[3,4]}}}`,
	} {
		if got := Parameters(model.ToolSpec{Schema: []byte(schema)}); string(got) != want {
			t.Errorf("%s:\n got %s\nwant %s", schema, got, want)
		}
	}
}
