package compact

import (
	"encoding/json"
	"fmt"
	"slices"
	"sort"

	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
)

const (
	bytesPerToken = 4
	// framingSize is what a provider adds around a message, a call or a tool.
	framingSize = 4 * bytesPerToken
	imageSize   = 1500 * bytesPerToken

	// minText is the size below which no text is clipped.
	minText = 400
)

// weigh returns the size of a message in bytes of text, without reading the text.
func weigh(m *model.Message) int {
	size := framingSize
	for i := range m.Parts {
		p := &m.Parts[i]
		size += len(p.Text)
		if p.Call != nil {
			size += framingSize + len(p.Call.Name) + len(p.Call.Args)
		}
		if p.Image != nil {
			size += imageSize
		}
	}
	return size
}

func weighAll(messages []model.Message) (size int) {
	for i := range messages {
		size += weigh(&messages[i])
	}
	return size
}

func weighFixed(req *model.Request) int {
	size := len(req.System) + len(req.Output)
	for i := range req.Tools {
		t := &req.Tools[i]
		size += framingSize + len(t.Name) + len(t.Description) + len(t.Schema)
	}
	return size
}

// shorten brings messages down to size, or as near as it can, by clipping their
// longest texts and arguments to one length. Reasoning stays whole, since
// providers sign it.
func shorten(messages []model.Message, size int) []model.Message {
	excess := weighAll(messages) - size
	if excess <= 0 {
		return messages
	}
	limit := minText + sort.Search(max(size-minText, 0), func(n int) bool {
		saved := 0
		for i := range messages {
			for _, p := range messages[i].Parts {
				saved += max(clippable(p)-(minText+n+1), 0)
			}
		}
		return saved < excess
	})
	messages = slices.Clone(messages)
	for i := range messages {
		m := &messages[i]
		if !slices.ContainsFunc(m.Parts, func(p model.Part) bool { return clippable(p) > limit }) {
			continue
		}
		m.Parts = slices.Clone(m.Parts)
		for k, p := range m.Parts {
			switch {
			case clippable(p) <= limit:
			case p.Call != nil:
				m.Parts[k].Call = &model.Call{ID: p.Call.ID, Name: p.Call.Name, Args: clipArgs(p.Call.Args)}
			default:
				m.Parts[k].Text = clip(p.Text, limit)
			}
		}
	}
	return messages
}

// countImages returns how many images the messages have, and how many of those
// have come since the model's last reply.
func countImages(messages []model.Message) (all, unseen int) {
	for _, m := range messages {
		for _, p := range m.Parts {
			if p.Image != nil {
				all++
				unseen++
			}
		}
		if m.Role == model.RoleAssistant {
			unseen = 0
		}
	}
	return all, unseen
}

// fewerImages returns how many images to try after n were too many: half, but
// all the unseen ones before any of those goes.
func fewerImages(n, unseen int) int {
	if n > unseen {
		return max(n/2, unseen)
	}
	return n / 2
}

// keepImages returns messages with a note in place of each image but the newest n.
func keepImages(messages []model.Message, n int) []model.Message {
	messages = slices.Clone(messages)
	for i := range slices.Backward(messages) {
		m := &messages[i]
		m.Parts = slices.Clone(m.Parts)
		for k, p := range slices.Backward(m.Parts) {
			switch {
			case p.Image == nil:
			case n > 0:
				n--
			default:
				m.Parts[k] = model.Text("[An image is left out here, to fit the context window.]")
			}
		}
	}
	return messages
}

// clippable returns how many bytes of a part [shorten] may clip.
func clippable(p model.Part) int {
	switch {
	case p.Call != nil:
		return len(p.Call.Args)
	case p.Kind == model.PartText:
		return len(p.Text)
	}
	return 0
}

// clip leaves out the middle of a text that is over limit, and says so. It
// starts no new line, which would escape [quote].
func clip(s string, limit int) string {
	const note, noteSize = " [... %d bytes are left out here, to fit the context window ...] ", 80
	limit = max(limit, minText)
	if len(s) <= limit {
		return s
	}
	half := (limit - noteSize) / 2
	head, tail := text.Head(s, half), text.Tail(s, half)
	return head + fmt.Sprintf(note, len(s)-len(head)-len(tail)) + tail
}

// clipArgs returns a JSON object, as providers demand, that shows how args began.
func clipArgs(args string) string {
	// Strings always encode.
	data, _ := json.Marshal(map[string]string{
		"arguments_left_out": fmt.Sprintf("%d bytes, starting %.40s", len(args), args),
	})
	return string(data)
}
