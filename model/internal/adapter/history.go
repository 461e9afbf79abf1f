package adapter

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// filler stands in for a user's turn where a provider insists on one.
const filler = "Continue."

// A History is a request's conversation in the shape that the strictest
// provider accepts, whichever models wrote it.
type History struct {
	System string
	// Turns alternate between user and assistant, and begin and end with the user.
	Turns []Turn
}

// A Turn is everything that one side says before the other speaks.
type Turn struct {
	Role model.Role // RoleUser or RoleAssistant

	// Results are the tool messages of a user's turn, in the order of the
	// calls that they answer, each with its Name. They go before Parts.
	Results []model.Message

	// Parts hold no opaque data or reasoning from elsewhere, and no blank
	// text unless it carries opaque data. The arguments of a call are a JSON
	// object, and an image with Data has its MediaType.
	Parts []model.Part
}

// NewHistory reshapes a request for the provider whose opaque data is marked
// origin. It leaves the request as it was.
func NewHistory(req model.Request, origin string) (History, error) {
	h := History{System: req.System, Turns: []Turn{{Role: model.RoleUser}}}
	opening := true
	for i, m := range req.Messages {
		parts := cleanParts(m, origin)
		opening = opening && m.Role == model.RoleSystem
		switch m.Role {
		case model.RoleSystem:
			if opening {
				h.System = Paragraphs(h.System, m.Text())
			} else if len(parts) > 0 {
				// Most providers have one system prompt. Moving this text there
				// would lose its place and spoil the prompt cache.
				h.add(model.RoleUser, model.Text("<system>\n"+m.Text()+"\n</system>"))
			}
		case model.RoleUser:
			h.add(model.RoleUser, parts...)
		case model.RoleAssistant:
			// Reasoning that led to nothing is refused.
			for len(parts) > 0 && parts[len(parts)-1].Kind == model.PartReasoning {
				parts = parts[:len(parts)-1]
			}
			if slices.ContainsFunc(parts, func(p model.Part) bool { return p.Call != nil || p.Kind == model.PartText && !blank(p.Text) }) {
				h.add(model.RoleAssistant, parts...)
			}
		case model.RoleTool:
			m.Parts = parts
			t := h.add(model.RoleUser)
			t.Results = append(t.Results, m)
		default:
			return History{}, Errorf(model.ErrBadRequest, "message %d has the unknown role %q", i, m.Role)
		}
	}
	h.add(model.RoleUser)
	for i := range h.Turns {
		t := &h.Turns[i]
		if len(t.Parts)+len(t.Results) == 0 {
			t.Parts = []model.Part{model.Text(filler)}
		}
		if i > 0 && len(t.Results) > 0 {
			t.match(model.Message{Parts: h.Turns[i-1].Parts}.Calls())
		}
	}
	return h, nil
}

// add appends parts to the last turn if it is the role's, or to a new one.
func (h *History) add(role model.Role, parts ...model.Part) *Turn {
	if h.Turns[len(h.Turns)-1].Role != role {
		h.Turns = append(h.Turns, Turn{Role: role})
	}
	t := &h.Turns[len(h.Turns)-1]
	t.Parts = append(t.Parts, parts...)
	return t
}

// match orders and names the results after their calls, since some providers
// pair them by position or by name.
func (t *Turn) match(calls []model.Call) {
	position := make(map[string]int, len(calls))
	for i, c := range calls {
		position[c.ID] = i
	}
	slices.SortStableFunc(t.Results, func(a, b model.Message) int { return position[a.CallID] - position[b.CallID] })
	for i, r := range t.Results {
		if at, ok := position[r.CallID]; ok {
			t.Results[i].Name = calls[at].Name
		}
	}
}

// cleanParts returns copies of a message's parts as [Turn.Parts] describes them.
// A note stands in for a part that no provider would take.
func cleanParts(m model.Message, origin string) []model.Part {
	var parts []model.Part
	for _, p := range m.Parts {
		if p.Opaque != nil && p.Opaque.Provider != origin {
			p.Opaque = nil
		}
		assistant := m.Role == model.RoleAssistant
		switch {
		case p.Kind == model.PartText:
			n := len(parts) - 1
			if n >= 0 && parts[n].Kind == model.PartText && parts[n].Opaque == nil && p.Opaque == nil {
				parts[n].Text += p.Text
				continue
			}
		case p.Kind == model.PartNote:
			p = model.Text("Note: " + p.Text)
		case p.Kind == model.PartReasoning:
			if p.Opaque == nil || !assistant {
				continue
			}
		case p.Kind == model.PartCall && p.Call != nil && assistant:
			p.Call = &model.Call{ID: p.Call.ID, Name: p.Call.Name, Args: objectArgs(p.Call.Args)}
		case p.Kind == model.PartImage && p.Image != nil && !assistant:
			p = cleanImage(*p.Image)
		default:
			p = model.Text(fmt.Sprintf("[A part of the kind %.40q is left out here, because it cannot be sent.]", p.Kind))
		}
		parts = append(parts, p)
	}
	return slices.DeleteFunc(parts, func(p model.Part) bool {
		return p.Kind == model.PartText && p.Opaque == nil && blank(p.Text)
	})
}

// objectArgs wraps arguments that are not a JSON object. Servers refuse them,
// yet the model must see what it wrote to understand the error that followed.
func objectArgs(args string) string {
	switch {
	case blank(args), args == "null":
		return "{}"
	case strings.TrimSpace(args)[0] == '{' && json.Valid([]byte(args)):
		return args
	}
	return `{"invalid_json":` + quote(args) + "}"
}

// cleanImage returns a part with a copy of the image, which has either a URL
// or data. A data URL becomes data.
func cleanImage(image model.Image) model.Part {
	if rest, ok := strings.CutPrefix(image.URL, "data:"); ok && len(image.Data) == 0 {
		mediaType, encoded, _ := strings.Cut(rest, ";base64,")
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return imageNote("its data URL does not hold base64 data")
		}
		image = model.Image{MediaType: mediaType, Data: data}
	}
	switch {
	case len(image.Data) > 0:
		image = model.Image{MediaType: cmp.Or(image.MediaType, http.DetectContentType(image.Data)), Data: image.Data}
	case image.URL == "":
		return imageNote("it has neither a URL nor data")
	}
	return model.Part{Kind: model.PartImage, Image: &image}
}

// ImageURL returns the image's URL, or its data as one.
func ImageURL(image *model.Image) string {
	if image.URL != "" {
		return image.URL
	}
	return "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}

// Text returns the text parts as paragraphs.
func Text(parts []model.Part) string {
	var texts []string
	for _, p := range parts {
		if p.Kind == model.PartText {
			texts = append(texts, p.Text)
		}
	}
	return Paragraphs(texts...)
}

// Paragraphs joins the texts that are not blank.
func Paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(texts), blank), "\n\n")
}

// ResultText returns a tool message's text, for a format with no error flag.
func ResultText(m model.Message) string {
	text := Text(m.Parts)
	if m.IsError && !strings.EqualFold(text[:min(len(text), len("error"))], "error") {
		return "Error: " + text
	}
	return text
}

// ResultImages returns the results' images, each result's after a caption,
// for a format that takes images only from the user.
func ResultImages(results []model.Message) []model.Part {
	var parts []model.Part
	for _, r := range results {
		images := Images(r.Parts)
		if len(images) > 0 {
			parts = append(parts, model.Text(fmt.Sprintf("Images returned by the tool %s:", r.Name)))
			parts = append(parts, images...)
		}
	}
	return parts
}

// Images returns the parts that are images.
func Images(parts []model.Part) []model.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(p model.Part) bool { return p.Image == nil })
}

// StandInID returns an id to send in place of one that a provider would
// refuse. It is the same on each request, so that prompt caches hold.
func StandInID(id string) string {
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("call_%x", sum[:12])
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }
