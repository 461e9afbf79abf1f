package tool

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// A Result is what the model reads after a call.
type Result struct {
	Parts   []model.Part // text and images
	IsError bool         // the call failed, and Parts say why

	// Structured says that the text is JSON whose shape was promised. If it has
	// to be replaced, as for its size, the result becomes an error.
	Structured bool
}

// Text returns a result that holds text.
func Text(text string) Result { return Result{Parts: []model.Part{model.Text(text)}} }

// Errorf returns an error result, formatted as by [fmt.Errorf].
func Errorf(format string, args ...any) Result {
	r := Text(fmt.Errorf(format, args...).Error())
	r.IsError = true
	return r
}

// Text returns the result's text parts, joined.
func (r Result) Text() string { return model.Message{Parts: r.Parts}.Text() }

// resultOf turns what a tool's function returned into what the model reads.
func resultOf(out any) (Result, error) {
	if r, ok := out.(Result); ok {
		return r, nil
	}
	if r, ok := out.(*Result); ok && r != nil {
		return *r, nil
	}
	v := reflect.ValueOf(out)
	if v.Kind() == reflect.String {
		return Text(v.String()), nil
	}
	var b strings.Builder
	enc := json.NewEncoder(&b)
	// A model reads "<" better than "\u003c".
	enc.SetEscapeHTML(false)
	if err := enc.Encode(out); err != nil {
		return Result{}, fmt.Errorf("the tool ran, but its result cannot be written as JSON: %w", err)
	}
	return Text(strings.TrimSuffix(b.String(), "\n")), nil
}
