package server

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/wire"
)

// These are stored.
const (
	graphKey     = "graph_id"     // of the thread's latest run
	assistantKey = "assistant_id" // likewise
	temporaryKey = "deepgraph_temporary"

	// jsonMark begins a value of a thread's metadata that is not a plain string.
	jsonMark = "json:"
)

// maxMetadata keeps small a thread's head, which each of its writes rewrites.
const maxMetadata = 64 << 10

// storeMetadata returns metadata as a batch takes it. Null removes a key.
func storeMetadata(metadata wire.Object) map[string]string {
	stored := make(map[string]string, len(metadata))
	for key, raw := range metadata {
		var text string
		if json.Unmarshal(raw, &text) == nil && isPlain(text) || wire.Absent(raw) {
			stored[key] = text
		} else {
			b := bytes.NewBufferString(jsonMark)
			_ = json.Compact(b, raw) // it was decoded from JSON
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

// checkMetadata refuses a change that would leave a thread with too much.
func checkMetadata(have, change map[string]string) error {
	all := map[string]string{}
	maps.Copy(all, have)
	maps.Copy(all, change)
	size := 0
	for key, text := range all {
		if text != "" {
			size += len(key) + len(text)
		}
	}
	if size > maxMetadata {
		return invalid("a thread's metadata may be 64 KiB, and this would be %d bytes", size)
	}
	return nil
}
