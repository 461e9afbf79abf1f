package page

import (
	"context"
	"errors"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// There is no index of text, so a search loads each thread's newest state. One request
// stops after this many threads, or at the thread that brings it to this much text.
const (
	maxSearchThreads = 200
	maxSearchBytes   = 16 << 20
)

// maxSearchText is the size of what one may look for, which is that of the longest id.
const maxSearchText = 256

// A search looks for a text, in any case, and counts what it has read.
type search struct {
	pattern        *regexp.Regexp // pattern is nil if any thread will do.
	threads, bytes int
}

func newSearch(wanted string) *search {
	if wanted == "" {
		return &search{}
	}
	return &search{pattern: regexp.MustCompile("(?i)" + regexp.QuoteMeta(strings.ToValidUTF8(wanted, "\uFFFD")))}
}

func (s *search) isSpent() bool { return s.threads >= maxSearchThreads || s.bytes >= maxSearchBytes }

// in looks in a thread's id, and then in its state. Match is the passage of the latter that has the text.
func (s *search) in(ctx context.Context, t *threads.Thread) (match string, found bool, err error) {
	if s.pattern == nil {
		return "", true, nil
	}
	s.threads++
	if s.pattern.MatchString(t.Head.ID) {
		return "", true, nil
	}
	snap, err := t.State(ctx, "")
	if errors.Is(err, checkpoint.ErrUnavailable) {
		return "", false, err
	}
	if snap == nil {
		return "", false, ctx.Err() // A thread that cannot be read must not end the search.
	}
	for passage := range passagesOf(snap) {
		s.bytes += len(passage)
		at := s.pattern.FindStringIndex(passage)
		if at != nil {
			return excerpt(passage, at[0], at[1]), true, nil
		}
	}
	return "", false, nil
}

// passagesOf yields the texts and calls of a conversation, or without one the JSON of each channel.
func passagesOf(snap *graph.Snapshot) iter.Seq[string] {
	return func(yield func(string) bool) {
		messages := threads.Messages(snap)
		for _, m := range messages {
			if !yield(m.Text()) {
				return
			}
			for _, c := range m.Calls() {
				if !yield(c.Name + " " + c.Args) {
					return
				}
			}
		}
		if len(messages) > 0 {
			return
		}
		values, _ := snap.JSON() // A damaged state has no passages.
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if !yield(string(values[name])) {
				return
			}
		}
	}
}

// excerpt returns a part of a passage on one line, with a little from either side.
func excerpt(passage string, from, to int) string {
	before := text.Tail(passage[:from], 30)
	if len(before) < from {
		before = text.Mark + before
	}
	return oneLine(before + passage[from:to] + text.Truncate(passage[to:], 120))
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }
