package adapter

import "testing"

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
