package tool_test

import (
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestWithNote(t *testing.T) {
	const object = `{"id": 9007199254740993}`
	failed := tool.Errorf(object)
	for _, c := range []struct {
		result tool.Result
		text   string
		last   model.PartKind
	}{
		{tool.Text("done"), "done\n\nNote: a\n\nNote: b", model.PartText},
		{failed, object + "\n\nNote: a\n\nNote: b", model.PartText},
		{tool.Text(object), object, model.PartNote},
	} {
		got := c.result.WithNote("a").WithNote("b")
		if got.Text() != c.text || len(got.Parts) != 3 || got.Parts[2].Kind != c.last || len(c.result.Parts) != 1 {
			t.Errorf("%+v gave %+v, want the text %q and two notes", c.result, got, c.text)
		}
	}
}
