package threads

import (
	"context"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
)

// PromptKey is the metadata in which the command keeps the [Headline] of a thread's first prompt.
const PromptKey = "first_prompt"

// maxHeadline is how many bytes of a prompt a list has.
const maxHeadline = 200

// Headline returns the start of a prompt, on one line.
func Headline(prompt string) string {
	start := text.Truncate(strings.TrimSpace(prompt), maxHeadline)
	return strings.Join(strings.Fields(strings.ReplaceAll(start, "\x00", " ")), " ")
}

// firstPrompt returns the headline of the thread's first prompt, or "" if it has none that
// can be read. Unless the metadata has it, it comes from the oldest checkpoint alone.
func (t *Thread) firstPrompt(ctx context.Context) string {
	if known := t.Head.Metadata[PromptKey]; known != "" {
		return Headline(known)
	}
	oldest := t.oldestCheckpoint(ctx)
	if oldest == 0 {
		return ""
	}
	for snap, err := range t.History(ctx, "", oldest) {
		if err != nil {
			return ""
		}
		for _, m := range Messages(snap) {
			if m.Role == model.RoleUser {
				return Headline(m.Text())
			}
		}
	}
	return ""
}

// oldestCheckpoint returns the id of that one, or 0. A log is read from its newest record, so
// it looks at a short start of the log, and at longer ones while those are empty.
func (t *Thread) oldestCheckpoint(ctx context.Context) (oldest uint64) {
	for upTo := uint64(2); oldest == 0 && upTo/2 <= t.Head.Seq; upTo *= 2 {
		for record, err := range t.service.archive.Saver.Read(ctx, t.Head.ID, "", upTo) {
			if err != nil {
				return 0
			}
			oldest = record.Seq
		}
	}
	return oldest
}
