package schema

import (
	"encoding/json"
	"io"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type (
	node struct {
		Name     string `json:"name"`
		Children []node `json:"children,omitempty"`
	}
	chain[T any] struct {
		Value T         `json:"value"`
		Next  *chain[T] `json:"next,omitempty"`
	}
	ping struct{ Pong *pong }
	pong struct{ Ping []ping }
	nest map[string]nest
	tags []string

	Left struct {
		ID   int `json:"id"`
		Both int
		Tie  int
	}
	right struct {
		Both  string `json:"Both"`
		Tie   int
		Extra bool `json:"extra"`
	}
	Ouroboros struct {
		*Ouroboros
		N int
	}
)

func closed(properties, required string) string {
	s := `{"properties":{` + properties + `},"additionalProperties":false,"type":"object"`
	if required != "" {
		s += `,"required":[` + required + `]`
	}
	return s + "}"
}

func wantSchema[T any](t *testing.T, want string) {
	t.Helper()
	s, err := ForModel[T]()
	if err != nil {
		t.Error(err)
	} else if got := string(s.JSON()); got != want {
		t.Errorf("%s:\n got %s\nwant %s", reflect.TypeFor[T](), got, want)
	}
}

func TestShapes(t *testing.T) {
	wantSchema[string](t, `{"type":"string"}`)
	wantSchema[*bool](t, `{"type":"boolean"}`)
	wantSchema[int](t, `{"type":"integer"}`)
	wantSchema[uint](t, `{"type":"integer","minimum":0}`)
	wantSchema[int8](t, `{"type":"integer","maximum":127,"minimum":-128}`)
	wantSchema[uint32](t, `{"type":"integer","maximum":4294967295,"minimum":0}`)
	wantSchema[json.Number](t, `{"type":"number"}`)
	wantSchema[any](t, `{}`)
	wantSchema[json.RawMessage](t, `{}`)
	wantSchema[big.Int](t, `{}`)
	wantSchema[time.Time](t, `{"type":"string","format":"date-time"}`)
	wantSchema[netip.Addr](t, `{"type":"string"}`)
	wantSchema[[]byte](t, `{"type":"string","contentEncoding":"base64"}`)
	wantSchema[[]*float64](t, `{"items":{"type":["number","null"]},"type":"array"}`)
	wantSchema[[2]bool](t, `{"items":{"type":"boolean"},"type":"array","maxItems":2,"minItems":2}`)
	wantSchema[map[string]any](t, `{"additionalProperties":{},"type":"object"}`)
	wantSchema[struct{}](t, closed("", ""))
}

func TestFields(t *testing.T) {
	wantSchema[struct {
		ID string `json:"id"`
		*Left
		right
		Dash    bool `json:"-,"` //nolint:staticcheck // it is named "-"
		Skipped int  `json:"-"`
		Unsaid  int  `jsonschema:"-"`
		Quoted  int  `json:",string,omitzero"`
		_       int
	}](t, closed(`"id":{"type":"string"},"Both":{"type":"string"},"extra":{"type":"boolean"},"-":{"type":"boolean"},"Quoted":{"type":"string"}`, `"id","Both","extra","-"`))
	wantSchema[Ouroboros](t, closed(`"N":{"type":"integer"}`, `"N"`))
}

func TestTags(t *testing.T) {
	wantSchema[struct {
		A string `json:"a,omitempty" jsonschema:"description=One, two,three\\, n=4,enum=x,enum=y,required"`
		B tags   `json:"b,omitempty" jsonschema:"minItems=1,enum=x" jsonschema_description:"Some, tags"`
		C *int   `json:"c,omitempty" jsonschema:"enum=1,enum=2,nullable"`
		D string `json:"d,omitempty" jsonschema:"pattern=^a{1,3}$,nullable"`
	}](t, closed(`"a":{"type":"string","enum":["x","y"],"description":"One, two,three, n=4"},`+
		`"b":{"items":{"type":"string","enum":["x"]},"type":"array","minItems":1,"description":"Some, tags"},`+
		`"c":{"enum":[1,2,null],"type":["integer","null"]},`+
		`"d":{"pattern":"^a{1,3}$","type":["string","null"]}`, `"a"`))
}

func TestRecursion(t *testing.T) {
	body := closed(`"name":{"type":"string"},"children":{"items":{"$ref":"#/$defs/node"},"type":"array"}`, `"name"`)
	wantSchema[node](t, `{"$defs":{"node":`+body+`},`+body[1:])

	// Two instances of a generic type have one short name.
	s, err := ForModel[struct {
		A chain[int]
		B chain[time.Time]
		P ping `json:",omitzero"`
		N nest `json:",omitzero"`
	}]()
	if err != nil {
		t.Fatal(err)
	}
	wantReport(t, s, `{"A":{"value":1,"next":{"value":2,"next":null}},"B":{"value":"2030-01-01T00:00:00Z","next":{"value":3}},
		"P":{"Pong":{"Ping":[{"Pong":4}]}},"N":{"a":{"b":5}}}`,
		"at /B/next/value: got number, want string",
		"at /N/a/b: got number, want object",
		"at /P/Pong/Ping/0/Pong: got number, want null or object")
}

func refused[T any](t *testing.T, want string) {
	t.Helper()
	if _, err := For[T](); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want an error with %q", reflect.TypeFor[T](), err, want)
	}
}

func TestRefusedTypes(t *testing.T) {
	refused[chan int](t, "cannot be decoded into chan int")
	refused[struct{ In struct{ F []func() } }](t, "field In: field F: JSON cannot be decoded into func()")
	refused[struct{ R io.Reader }](t, "io.Reader")
	refused[map[bool]int](t, "keys must be strings or integers")
	refused[struct {
		A string `jsonschema:"the city"`
	}](t, `"the city" is not a keyword`)
	refused[struct {
		A int `jsonschema:"description=Count,minimun=1"`
	}](t, `"minimun=1" is not a keyword`)
	refused[struct {
		A string `jsonschema:"maximum=5"`
	}](t, `"maximum=5" does not apply to string`)
	refused[struct {
		A int `jsonschema:"maximum=five"`
	}](t, `"maximum=five"`)
	refused[struct {
		A []string `jsonschema:"uniqueItems=false"`
	}](t, `"uniqueItems=false"`)
	refused[struct {
		A string `jsonschema:"pattern=("`
	}](t, "pattern")
}

func TestForAcceptsWhatGoEncodes(t *testing.T) {
	type value struct {
		Left
		S  []string
		M  map[int8]*uint16
		B  []byte
		P  *[2]float64
		L  *Left
		U  uint64
		SS map[string][]bool
	}
	raw, err := For[*value]()
	if err != nil {
		t.Fatal(err)
	}
	s := compile(t, string(raw))
	values := []*value{nil, {}}
	for seed := range 200 {
		values = append(values, new(rapid.Make[value]().Example(seed)))
	}
	for _, v := range values {
		data, _ := json.Marshal(v)
		if got, err := Decode[*value](s, data); err != nil || !reflect.DeepEqual(got, v) {
			t.Fatalf("%s: got %+v, %v", data, got, err)
		}
	}
}

func TestNullIsNoWayRoundMinItems(t *testing.T) {
	raw, err := For[struct {
		A []int `jsonschema:"minItems=1"`
	}]()
	if err != nil {
		t.Fatal(err)
	}
	wantReport(t, compile(t, string(raw)), `{"A":null}`, "at /A: got null, want array")
}

func TestCached(t *testing.T) {
	a, _ := ForModel[node]()
	if b, _ := ForModel[node](); a != b {
		t.Error("derived twice")
	}
}
