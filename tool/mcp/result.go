package mcp

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

// result turns a server's result into ours. It holds none of the secrets.
func result(res *sdk.CallToolResult, secrets redactor) tool.Result {
	r := tool.Result{IsError: res.IsError}
	for _, c := range res.Content {
		r.Parts = append(r.Parts, part(c))
	}
	if addsToContent(res, r.Text()) {
		r.Parts = append(r.Parts, model.Text(string(encode(res.StructuredContent))))
	}
	for i := range r.Parts {
		p := &r.Parts[i]
		if r.IsError {
			p.Text = secrets.inErrors.Replace(p.Text)
		} else {
			p.Text = secrets.inResults.Replace(p.Text)
		}
		// MCP's blocks stand apart, but a message's text parts run together.
		if p.Kind == model.PartText && i < len(r.Parts)-1 && !strings.HasSuffix(p.Text, "\n") {
			p.Text += "\n"
		}
	}
	return r
}

// part turns one block of content into text or an image.
func part(c sdk.Content) model.Part {
	switch c := c.(type) {
	case *sdk.TextContent:
		return model.Text(c.Text)
	case *sdk.ImageContent:
		return binary("an image", c.MIMEType, c.Data)
	case *sdk.AudioContent:
		return binary("audio", c.MIMEType, c.Data)
	case *sdk.ResourceLink:
		return model.Text(strings.TrimSpace(fmt.Sprintf("[%s](%s) %s", c.Name, c.URI, c.Description)))
	case *sdk.EmbeddedResource:
		r := c.Resource
		if r == nil {
			break
		}
		if r.Blob != nil {
			return binary(r.URI, r.MIMEType, r.Blob)
		}
		return model.Text(r.URI + ":\n" + r.Text)
	}
	return model.Text("[content of an unknown kind was left out]")
}

// binary returns text, an image that providers take, or else a note. An image
// that they refuse would fail every later request of the conversation, and
// servers go by a file's name, so the bytes decide.
func binary(what, mediaType string, data []byte) model.Part {
	actual := http.DetectContentType(data)
	switch actual {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return model.Part{Kind: model.PartImage, Image: &model.Image{MediaType: actual, Data: data}}
	}
	if strings.HasPrefix(mediaType, "text/") && utf8.Valid(data) {
		return model.Text(what + ":\n" + string(data))
	}
	return model.Text(fmt.Sprintf("[%s (%s, %d bytes) cannot be shown]", what, mediaType, len(data)))
}

// addsToContent reports whether the structured content says more than the
// content, whose text is given. Most servers send the same data both ways, but
// some send only a summary as text.
func addsToContent(res *sdk.CallToolResult, text string) bool {
	if res.StructuredContent == nil {
		return false
	}
	if len(res.Content) == 0 {
		return true
	}
	for _, c := range res.Content {
		t, ok := c.(*sdk.TextContent)
		if !ok {
			return false // Beside media, it would be the same again in base64.
		}
		if strings.HasPrefix(t.Text, "{") && json.Valid([]byte(t.Text)) {
			return false
		}
	}
	return !mentions(text, res.StructuredContent)
}

// mentions reports whether text holds every value in v.
func mentions(text string, v any) bool {
	switch v := v.(type) {
	case map[string]any:
		for _, item := range v {
			if !mentions(text, item) {
				return false
			}
		}
		return true
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !mentions(text, item) })
	}
	return v == nil || strings.Contains(text, strings.TrimPrefix(fmt.Sprint(v), numberMark))
}
