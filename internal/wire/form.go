package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"github.com/deepgraph-go/deepgraph/model"
)

// A form is a block as a client sent it, with a blank where its text or image was. Clients
// look for their own shapes and keys, and the part stays the only copy of what fills it.
// It is stored.
type form struct {
	Block json.RawMessage `json:"block"`
	Path  []string        `json:"path"` // Path has the keys that lead to the blank.
}

// formProvider is the [model.Opaque] provider of a form. It is stored.
const formProvider = "langgraph-form"

// These are the forms of parts that have none of their own.
var (
	textForm  = form{json.RawMessage(`{"type":"text","text":""}`), []string{"text"}}
	imageForm = form{json.RawMessage(`{"type":"image_url","image_url":{"url":""}}`), []string{"image_url", "url"}}
)

func newForm(block json.RawMessage, path []string) form {
	return form{replace(block, path, Quote("")), path}
}

// fits reports whether a block has the form, and nothing more.
func (f form) fits(block json.RawMessage) bool {
	return bytes.Equal(newForm(block, f.Path).Block, f.Block)
}

func (f form) opaque() *model.Opaque {
	data, _ := json.Marshal(f) // It was decoded from JSON.
	return &model.Opaque{Provider: formProvider, Data: data}
}

func hasForm(p model.Part) bool { return p.Opaque != nil && p.Opaque.Provider == formProvider }

// formOf returns the form of a text or an image.
func formOf(p model.Part) form {
	if hasForm(p) {
		var f form
		err := json.Unmarshal(p.Opaque.Data, &f)
		if err == nil && len(f.Path) > 0 && f.Block != nil {
			return f
		}
	}
	if p.Image != nil {
		return imageForm
	}
	return textForm
}

// fill returns the block of a text or an image.
func (f form) fill(p model.Part) json.RawMessage {
	switch key := f.Path[len(f.Path)-1]; {
	case p.Image == nil:
		return replace(f.Block, f.Path, Quote(p.Text))
	case p.Image.URL != "":
		return replace(f.Block, f.Path, Quote(p.Image.URL))
	case key == "data" || key == "base64":
		return replace(f.Block, f.Path, Quote(base64.StdEncoding.EncodeToString(p.Image.Data)))
	}
	return replace(f.Block, f.Path, Quote("data:"+p.Image.MediaType+";base64,"+base64.StdEncoding.EncodeToString(p.Image.Data)))
}

// replace returns valid JSON with another value at a path, if it has one there. Keys keep their order.
func replace(in json.RawMessage, path []string, value json.RawMessage) json.RawMessage {
	if len(path) == 0 {
		return value
	}
	d := json.NewDecoder(bytes.NewReader(in))
	if open, _ := d.Token(); open != json.Delim('{') {
		return in
	}
	var fields [][]byte
	for d.More() {
		token, _ := d.Token()
		key, _ := token.(string)
		var field json.RawMessage
		if err := d.Decode(&field); err != nil {
			return in
		}
		if key == path[0] {
			field = replace(field, path[1:], value)
		}
		fields = append(fields, fmt.Appendf(nil, "%s:%s", Quote(key), field))
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(fields, []byte(",")))
}
