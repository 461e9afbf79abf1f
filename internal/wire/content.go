package wire

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// A block is one piece of a message's content.
type block struct {
	Type     string          `json:"type"`
	Text     *string         `json:"text,omitempty"`
	ImageURL json.RawMessage `json:"image_url,omitempty"` // {"url": ...}, or the URL alone

	// Other ways to give an image.
	URL         string `json:"url,omitempty"`
	Base64      string `json:"base64,omitempty"`
	Data        string `json:"data,omitempty"`
	MimeType    string `json:"mime_type,omitempty"`
	MimeTypeAlt string `json:"mimeType,omitempty"`
}

// foreign is the [model.Opaque] provider of a block that has no kind of part.
// It is stored.
const foreign = "langgraph"

func isForeign(p model.Part) bool { return p.Opaque != nil && p.Opaque.Provider == foreign }

func needsBlock(p model.Part) bool { return p.Image != nil || isForeign(p) || hasForm(p) }

// content returns a string if the message has only text, and was not sent as blocks.
func content(m model.Message) json.RawMessage {
	if !slices.ContainsFunc(m.Parts, needsBlock) {
		return Quote(m.Text())
	}
	var blocks [][]byte
	for _, p := range m.Parts {
		switch {
		case isForeign(p):
			blocks = append(blocks, p.Opaque.Data)
		case p.Kind == model.PartText || p.Image != nil:
			blocks = append(blocks, formOf(p).fill(p))
		}
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(blocks, []byte(",")))
}

func partsOf(content json.RawMessage) (parts []model.Part, err error) {
	if Absent(content) || string(content) == `""` {
		return nil, nil
	}
	var blocks []json.RawMessage
	if err := json.Unmarshal(List(content), &blocks); err != nil {
		return nil, err
	}
	for _, raw := range blocks {
		p, err := partOf(raw)
		if err != nil {
			return nil, err
		}
		parts = append(parts, p)
	}
	if content[0] == '[' && len(parts) > 0 && !slices.ContainsFunc(parts, needsBlock) {
		parts[0].Opaque = textForm.opaque() // It is to stay a list.
	}
	return parts, nil
}

func partOf(raw json.RawMessage) (model.Part, error) {
	if raw[0] == '"' {
		var text string
		err := json.Unmarshal(raw, &text)
		return model.Text(text), err
	}
	var b block
	err := json.Unmarshal(raw, &b) // This fills in what it can, even if it fails.
	switch {
	case b.Type == "":
		return model.Part{}, errors.New("content must be a string, or a list of blocks that each have a type")
	case err != nil:
	case b.Type == "text" && b.Text != nil:
		p := model.Text(*b.Text)
		if !textForm.fits(raw) {
			p.Opaque = newForm(raw, textForm.Path).opaque()
		}
		return p, nil
	case b.Type == "image_url" || b.Type == "image":
		image, err := b.image()
		if err != nil {
			return model.Part{}, err
		}
		if image == nil {
			break
		}
		p := model.Part{Kind: model.PartImage, Image: image}
		if !imageForm.fits(raw) {
			p.Opaque = newForm(raw, b.imagePath()).opaque()
		}
		return p, nil
	}
	// The model is told, so that it does not answer as if nothing was sent.
	p := model.Text(fmt.Sprintf("[An attachment of type %.32q, which you cannot read.]", b.Type))
	p.Opaque = &model.Opaque{Provider: foreign, Data: raw}
	return p, nil
}

// image returns nil if the block has none in a form that is known.
func (b *block) image() (*model.Image, error) {
	if b.ImageURL != nil {
		err := json.Unmarshal(b.ImageURL, &b.URL)
		if err != nil {
			err = json.Unmarshal(b.ImageURL, b)
		}
		if err != nil {
			return nil, errors.New(`an image_url must be {"url": "..."}`)
		}
	}
	mediaType, encoded := cmp.Or(b.MimeType, b.MimeTypeAlt), cmp.Or(b.Base64, b.Data)
	rest, isData := strings.CutPrefix(b.URL, "data:")
	switch {
	case isData:
		mediaType, encoded, _ = strings.Cut(rest, ";base64,")
	case b.URL != "":
		return &model.Image{URL: b.URL}, nil
	case encoded == "":
		return nil, nil
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(data) == 0 || mediaType == "" {
		return nil, errors.New("an image needs a media type, and its data in base64")
	}
	return &model.Image{MediaType: mediaType, Data: data}, nil
}

// imagePath returns the keys that lead to the image, once that has been read.
func (b *block) imagePath() []string {
	switch {
	case len(b.ImageURL) > 0 && b.ImageURL[0] == '"':
		return []string{"image_url"}
	case !Absent(b.ImageURL) && b.URL != "":
		return imageForm.Path
	case b.URL != "":
		return []string{"url"}
	case b.Base64 != "":
		return []string{"base64"}
	}
	return []string{"data"}
}
