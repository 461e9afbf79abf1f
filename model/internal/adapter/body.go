package adapter

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// DecodeObject decodes a JSON object, keeping its numbers exact.
func DecodeObject(data []byte) (map[string]any, error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var members map[string]any
	err := dec.Decode(&members)
	return members, err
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

// samplingFields are the settings that [Sampling] stands for.
var samplingFields = []string{"temperature", "top_p", "top_k"}

// HasSampling reports whether a request's body has a sampling setting.
func HasSampling(body map[string]any) bool {
	return slices.ContainsFunc(samplingFields, func(name string) bool { return body[name] != nil })
}

// DropSampling removes the sampling settings from a request's body.
func DropSampling(body map[string]any) {
	for _, name := range samplingFields {
		delete(body, name)
	}
}
