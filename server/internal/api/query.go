package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// oneOf refuses a setting that is neither empty nor one of the choices.
func oneOf(name, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return web.Invalid("%s is %.32q: use one of %s", name, value, strings.Join(choices, ", "))
}

// unsupported refuses a setting that is given, since ignoring it would mislead.
func unsupported(name string, given bool) error {
	if given {
		return web.Invalid("%s is not supported by this server", name)
	}
	return nil
}

func queryBool(r *http.Request, name string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get(name), "false"))
	if err != nil {
		return false, web.Invalid("%s must be true or false", name)
	}
	return on, nil
}

// queryList reads a parameter that is repeated, or is a list in JSON.
func queryList(r *http.Request, name string) (all []string) {
	for _, value := range r.URL.Query()[name] {
		var items []string
		err := json.Unmarshal([]byte(value), &items)
		if err != nil && value != "" {
			items = []string{value}
		}
		all = append(all, items...)
	}
	return all
}

const maxLimit = 1000

// A window is the part of a list that is asked for.
type window struct {
	Limit  int `json:"limit"`
	Offset int `json:"offset"`
}

func queryWindow(r *http.Request) (window, error) {
	limit, badLimit := strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), "0"))
	offset, badOffset := strconv.Atoi(cmp.Or(r.URL.Query().Get("offset"), "0"))
	if errors.Join(badLimit, badOffset) != nil {
		return window{}, web.Invalid("limit and offset must be whole numbers")
	}
	w := window{limit, offset}
	err := w.check()
	return w, err
}

// check also fills in the default.
func (w *window) check() error {
	w.Limit = cmp.Or(w.Limit, 10)
	if w.Limit < 0 || w.Limit > maxLimit || w.Offset < 0 {
		return web.Invalid("limit must be from 1 to %d, and offset cannot be negative", maxLimit)
	}
	return nil
}

// holds reports whether have contains want: each of its keys, with a value that
// contains want's.
func holds(have, want wire.Object) bool {
	for key, raw := range want {
		if have[key] == nil || !containsJSON(tree(have[key]), tree(raw)) {
			return false
		}
	}
	return true
}

// sameJSON reports whether two valid values are equal once a client has parsed
// them, which may round numbers and reorder keys.
func sameJSON(a, b json.RawMessage) bool {
	var x, y any
	errA := json.Unmarshal(a, &x)
	errB := json.Unmarshal(b, &y)
	return errA == nil && errB == nil && reflect.DeepEqual(x, y)
}

// tree decodes valid JSON without rounding its numbers, which may be ids.
func tree(raw json.RawMessage) (v any) {
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	_ = d.Decode(&v)
	return v
}

func containsJSON(have, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		have, ok := have.(map[string]any)
		for key, w := range want {
			h, found := have[key]
			ok = found && ok && containsJSON(h, w)
		}
		return ok
	case []any:
		have, ok := have.([]any)
		for _, w := range want {
			ok = ok && slices.ContainsFunc(have, func(h any) bool { return containsJSON(h, w) })
		}
		return ok
	case json.Number:
		if have, ok := have.(json.Number); ok && strings.ContainsAny(string(have+want), ".eE") {
			h, _ := have.Float64()
			w, _ := want.Float64()
			return h == w
		}
	}
	return have == want
}

// objectOf returns the fields of a struct.
func objectOf(v any) (fields wire.Object, err error) {
	data, err := json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(data, &fields)
	}
	return fields, err
}
