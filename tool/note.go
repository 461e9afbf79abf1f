package tool

import (
	"encoding/json"
	"slices"

	"github.com/deepgraph-go/deepgraph/model"
)

// WithNote returns the result with a remark for the model that is not the
// tool's own, such as that a write collided. The note follows the text, except
// that JSON stays as it is, and has the note beside it as a [model.PartNote].
func (r Result) WithNote(note string) Result {
	part := model.Text("\n\nNote: " + note)
	if !r.IsError && json.Valid([]byte(r.Text())) {
		part = model.Part{Kind: model.PartNote, Text: note}
	}
	r.Parts = append(slices.Clip(r.Parts), part)
	return r
}
