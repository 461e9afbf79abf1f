package tool

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// WithNote returns the result with a remark for the model that is not the
// tool's own, such as that a write collided. The note follows the text, except
// that JSON stays JSON: it becomes {"notes": [...], "result": ...}.
func (r Result) WithNote(note string) Result {
	text := r.Text()
	if r.IsError || !json.Valid([]byte(text)) {
		r.Parts = append(slices.Clip(r.Parts), model.Text("\n\nNote: "+note))
		return r
	}
	var noted struct {
		Notes  []string        `json:"notes"`
		Result json.RawMessage `json:"result"`
	}
	earlier := json.NewDecoder(strings.NewReader(text))
	earlier.DisallowUnknownFields()
	if earlier.Decode(&noted) != nil || noted.Notes == nil || noted.Result == nil {
		noted.Notes, noted.Result = nil, json.RawMessage(text)
	}
	noted.Notes = append(noted.Notes, note)
	wrapped, _ := resultOf(noted) // strings, and JSON that was checked
	others := slices.DeleteFunc(slices.Clone(r.Parts), func(p model.Part) bool { return p.Kind == model.PartText })
	r.Parts = slices.Concat(wrapped.Parts, others)
	return r
}
