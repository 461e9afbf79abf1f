package adapter

import (
	"bytes"
	"encoding/json"
	"maps"
)

// DecodeObject decodes a JSON object, keeping its numbers exact.
func DecodeObject(data []byte) (map[string]any, error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var object map[string]any
	err := dec.Decode(&object)
	return object, err
}

// AddExtra merges the user's extra fields into a request's body.
func (c *Client) AddExtra(body map[string]any) { merge(body, c.extra) }

func merge(dst, src map[string]any) {
	for name, value := range src {
		from, isObject := value.(map[string]any)
		into, wasObject := dst[name].(map[string]any)
		switch {
		case value == nil:
			delete(dst, name)
		case isObject && wasObject:
			into = maps.Clone(into)
			merge(into, from)
			dst[name] = into
		default:
			dst[name] = value
		}
	}
}
