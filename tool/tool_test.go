package tool_test

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

type order struct {
	ID   int    `json:"id"`
	Note string `json:"note,omitempty"`
}

func same[T any](_ context.Context, in T) (T, error) { return in, nil }

func raw(_ context.Context, args json.RawMessage) (tool.Result, error) {
	return tool.Text(string(args)), nil
}

func returning[T any](v T, err error) tool.Tool {
	return tool.New("t", "", func(context.Context, struct{}) (T, error) { return v, err })
}

func TestResults(t *testing.T) {
	type markdown string
	image := tool.Result{Parts: []model.Part{{Kind: model.PartImage, Image: &model.Image{Data: []byte{1}}}}, IsError: true}
	for _, c := range []struct {
		tool tool.Tool
		args string
		want tool.Result
	}{
		{returning("a \"b\"", nil), "", tool.Text(`a "b"`)},
		{returning(markdown("# a"), nil), " \n", tool.Text("# a")},
		{returning(image, nil), "{}", image},
		{returning(&image, nil), "{}", image},
		{returning[*order](nil, nil), "", tool.Text("null")},
		{returning(json.RawMessage(`{"a": 1}`), nil), "", tool.Text(`{"a":1}`)},
		{tool.New("t", "", same[order]), `{"id":3.0,"note":"<&>"}`, tool.Text(`{"id":3,"note":"<&>"}`)},
		{tool.New("t", "", same[*order]), `{"id":9007199254740993}`, tool.Text(`{"id":9007199254740993}`)},
		{tool.New("t", "", same[map[string]int]), `{"a":1,"A":2}`, tool.Text(`{"A":2,"a":1}`)},
		{tool.FromSchema("t", "", json.RawMessage(`{"type":"object"}`), raw), `{"a": 3.0}`, tool.Text(`{"a": 3.0}`)},
		{tool.FromSchema("t", "", json.RawMessage(`{"type":"object"}`), raw), "", tool.Text(`{}`)},
	} {
		got, err := c.tool.Run(t.Context(), c.args)
		if err := errors.Join(err, c.tool.Err(), c.tool.Validate(c.args)); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("got %+v, %v, want %+v", got, err, c.want)
		}
	}
}

func TestFailures(t *testing.T) {
	want := errors.New("no such order")
	if _, err := returning("", want).Run(t.Context(), ""); err != want { //nolint:errorlint // it must not be wrapped
		t.Errorf("got %v", err)
	}
	if _, err := returning(make(chan int), nil).Run(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "the tool ran") {
		t.Errorf("got %v", err)
	}
	if r := tool.Errorf("order %d: %w", 7, want); !r.IsError || r.Text() != "order 7: no such order" {
		t.Errorf("got %+v", r)
	}
}

func TestBadArgumentsRunNothing(t *testing.T) {
	typed := tool.New("t", "", func(context.Context, order) (string, error) { panic("ran") })
	open := tool.FromSchema("t", "", json.RawMessage(`{"type":"object","properties":{"id":{"type":"integer","maximum":1e18}},"required":["id"]}`),
		func(context.Context, json.RawMessage) (tool.Result, error) { panic("ran") })
	for _, tl := range []tool.Tool{typed, open} {
		for _, args := range []string{"", "null", "[]", `{"id":1`, `{"id":1} ok`, `{"id":"1"}`, `{"id":1.5}`, `{"id":1e30}`, `{"id":1,"id":2}`, `{"id":1,"ID":2}`} {
			_, err := tl.Run(t.Context(), args)
			if checked := tl.Validate(args); err == nil || checked == nil || err.Error() != checked.Error() {
				t.Errorf("%s: Run gave %v, and Validate %v", args, err, checked)
			}
		}
	}
}

func TestErr(t *testing.T) {
	renamed := returning("", nil)
	renamed.Name = "has space"
	for want, tl := range map[string]tool.Tool{
		`tool "" has no function`:    {},
		`tool "has space": a name`:   renamed,
		`tool "": a name`:            tool.New("", "", same[order]),
		`tool "1st": a name`:         tool.New("1st", "", same[order]),
		"1 to 64":                    tool.New(strings.Repeat("a", 65), "", same[order]),
		`"a": its function is nil`:   tool.New[order, string]("a", "", nil),
		`"b": its function is nil`:   tool.FromSchema("b", "", json.RawMessage(`{"type":"object"}`), nil),
		"string is not one: wrap it": tool.New("t", "", same[string]),
		"field C":                    tool.New("t", "", same[struct{ C chan int }]),
		`must have "type": "object"`: tool.FromSchema("t", "", json.RawMessage(`{"type":"array"}`), raw),
		"invalid schema":             tool.FromSchema("t", "", nil, raw),
	} {
		if err := tl.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	var zero tool.Tool
	if _, err := zero.Run(t.Context(), ""); err == nil || zero.Validate("") == nil || zero.Spec().Schema != nil {
		t.Error("the zero Tool is usable")
	}
}

func TestSpec(t *testing.T) {
	tl := tool.New("a", "A.", same[*order])
	tl.Name, tl.Description = "b", "B."
	want := model.ToolSpec{Name: "b", Description: "B.", Schema: json.RawMessage(
		`{"properties":{"id":{"type":"integer"},"note":{"type":"string"}},"additionalProperties":false,"type":"object","required":["id"]}`)}
	if got := tl.Spec(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %s", got)
	}
}

func BenchmarkRun(b *testing.B) {
	tl := tool.New("t", "", func(_ context.Context, in order) (string, error) { return in.Note, nil })
	b.ReportAllocs()
	for b.Loop() {
		if _, err := tl.Run(b.Context(), `{"id":7,"note":"arrived late"}`); err != nil {
			b.Fatal(err)
		}
	}
}

func giving[Out any](context.Context, struct{}) (out Out, err error) { return out, nil }

func TestUnexportedFields(t *testing.T) {
	type hidden struct{ id int }
	type cached struct {
		ID   int
		seen bool
	}
	_, _ = hidden{id: 1}, cached{seen: true}
	for name, c := range map[string]struct {
		tool    tool.Tool
		refused bool
	}{
		"arguments":             {tool.New("t", "", same[hidden]), true},
		"inside the arguments":  {tool.New("t", "", same[struct{ Items []hidden }]), true},
		"a result":              {tool.New("t", "", giving[hidden]), true},
		"results":               {tool.New("t", "", giving[map[string][]*hidden]), true},
		"beside exported ones":  {tool.New("t", "", same[cached]), false},
		"no fields":             {tool.New("t", "", same[struct{}]), false},
		"a result that encodes": {tool.New("t", "", giving[*time.Time]), false},
	} {
		err := c.tool.Err()
		if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "field id is unexported") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
