package tool_test

import (
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestWithNote(t *testing.T) {
	image := model.Part{Kind: model.PartImage, Image: &model.Image{URL: "image"}}
	for text, want := range map[string]string{
		"done":                           "done\n\nNote: a<b\n\nNote: c",
		`{"id": 9007199254740993}`:       `{"notes":["a<b","c"],"result":{"id":9007199254740993}}`,
		`[1]`:                            `{"notes":["a<b","c"],"result":[1]}`,
		`{"notes":["x"]}`:                `{"notes":["a<b","c"],"result":{"notes":["x"]}}`,
		`{"notes":[],"result":1,"k":""}`: `{"notes":["a<b","c"],"result":{"notes":[],"result":1,"k":""}}`,
	} {
		res := tool.Result{Parts: []model.Part{model.Text(text), image}}
		got := res.WithNote("a<b").WithNote("c")
		if got.Text() != want || got.Parts[1].Image == nil || res.Text() != text {
			t.Errorf("%s gave %+v, want %s and the image", text, got, want)
		}
	}
}
