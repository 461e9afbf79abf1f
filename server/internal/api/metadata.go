package api

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/wire"
)

// These are stored in threads' metadata.
const (
	assistantKey = "assistant_id"        // This names the assistant of the thread's latest run.
	temporaryKey = "deepgraph_temporary" // This marks the thread of a run that was given none.

	// jsonMark begins a value that is not a plain string.
	jsonMark = "json:"
)

// storeMetadata returns metadata as a batch takes it. Null removes a key.
func storeMetadata(metadata wire.Object) map[string]string {
	stored := make(map[string]string, len(metadata))
	for key, raw := range metadata {
		var text string
		err := json.Unmarshal(raw, &text)
		if err == nil && isPlain(text) || wire.Absent(raw) {
			stored[key] = text
		} else {
			b := bytes.NewBufferString(jsonMark)
			_ = json.Compact(b, raw) // It was decoded from JSON.
			stored[key] = b.String()
		}
	}
	return stored
}

func isPlain(text string) bool { return text != "" && !strings.HasPrefix(text, jsonMark) }

// showMetadata is the inverse of storeMetadata.
func showMetadata(stored map[string]string) wire.Object {
	metadata := make(wire.Object, len(stored))
	for key, text := range stored {
		if raw, ok := strings.CutPrefix(text, jsonMark); ok && json.Valid([]byte(raw)) {
			metadata[key] = json.RawMessage(raw)
		} else {
			metadata[key] = wire.Quote(text)
		}
	}
	return metadata
}
