package textfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/text"
)

// A Page is a part of a file to show.
type Page struct {
	Offset    int // how many lines to skip
	SkipBytes int // how much of the next line to skip
	Lines     int // the most lines to show
	Size      int // the most bytes to show, apart from the footer
}

// Read returns the page's lines with their numbers, and a footer that says how
// to continue. It reads no further, so it gives a line count only at the end.
func (p Page) Read(ctx context.Context, file io.Reader) (string, error) {
	b := pageBuilder{Page: p, skip: p.SkipBytes}
	err := scanLines(ctx, file, b.add)
	bad, isBadLine := errors.AsType[*lineError](err)
	switch {
	case isBadLine && bad.line-p.Offset == p.Lines:
		b.footer = b.moreLines() // The fault is on the next page.
	case err != nil:
		return "", err
	case b.footer != "":
	case b.passed == 0:
		return "[The file is empty.]", nil
	case b.passed <= p.Offset:
		return "", fmt.Errorf("offset %d is past its end: it has %s", p.Offset, Count(b.passed, "line"))
	case p.Offset > 0:
		b.footer = fmt.Sprintf("[Lines %d-%d of %d.]", p.Offset+1, b.passed, b.passed)
	}
	return strings.TrimSuffix(string(b.shown)+b.footer, "\n"), nil
}

// A pageBuilder collects a page from the pieces of a file's lines.
type pageBuilder struct {
	Page
	shown   []byte // the numbered lines so far
	current []byte // the pieces so far of the next line
	passed  int    // how many whole lines have been skipped or shown
	skip    int    // what is left of SkipBytes
	footer  string // set once the page is full
}

// add takes the next piece, and reports whether the page has room for more.
func (b *pageBuilder) add(line int, piece []byte, end bool) bool {
	if line < b.Offset {
		if end {
			b.passed++
		}
		return true
	}
	if line-b.Offset == b.Lines {
		b.footer = b.moreLines()
		return false
	}
	skipped := min(b.skip, len(piece))
	b.skip -= skipped
	b.current = append(b.current, piece[skipped:]...)
	if len(b.shown)+len(b.current) > b.Size {
		b.overflow(line)
		return false
	}
	if end {
		b.shown = appendLine(b.shown, line, b.current)
		b.current = b.current[:0]
		b.skip = 0
		b.passed++
	}
	return true
}

// overflow ends the page before a line that does not fit, or in the middle of
// that line if it is the first.
func (b *pageBuilder) overflow(line int) {
	if len(b.shown) > 0 {
		b.footer = b.moreLines()
		return
	}
	start := text.Head(string(b.current), b.Size)
	b.shown = appendLine(nil, line, []byte(start))
	b.footer = fmt.Sprintf("[Line %d is longer: continue with offset=%d and skip_bytes=%d.]", line+1, line, b.SkipBytes+len(start))
}

func (b *pageBuilder) moreLines() string {
	return fmt.Sprintf("[Lines %d-%d. There is more: continue with offset=%d.]", b.Offset+1, b.passed, b.passed)
}

func appendLine(page []byte, line int, content []byte) []byte {
	content = bytes.ToValidUTF8(content, nil) // SkipBytes may split a character.
	return fmt.Appendf(page, "%6d\t%s\n", line+1, content)
}

// Preview returns the first and the last n lines of s with their numbers, each
// cut to width bytes.
func Preview(s string, n, width int) string {
	s = strings.TrimSuffix(WithLF(s), "\n")
	total := strings.Count(s, "\n") + 1
	var shown []byte
	i := 0
	for line := range strings.SplitSeq(s, "\n") {
		switch {
		case i < n || i >= total-n:
			shown = appendLine(shown, i, []byte(text.Truncate(line, width)))
		case i == n:
			shown = fmt.Appendf(shown, "[%s left out]\n", Count(total-2*n, "line"))
		}
		i++
	}
	return strings.TrimSuffix(string(shown), "\n")
}
