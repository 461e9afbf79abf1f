package textfile

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"strings"
	"unicode/utf8"
)

const (
	snippetMargin = 200 // bytes shown on each side of a match
	smallFile     = 64 << 10
)

// A Searcher finds one piece of text in one file after another.
type Searcher struct {
	text   []byte
	buffer *bufio.Reader
}

// NewSearcher returns a searcher for text, which has no line break.
func NewSearcher(text string) *Searcher {
	return &Searcher{text: []byte(text), buffer: bufio.NewReaderSize(nil, smallFile)}
}

// Search calls match for each line that holds the text, until match returns
// false. Lines count from 1.
func (s *Searcher) Search(ctx context.Context, file io.Reader, match func(line int, snippet string) bool) error {
	s.buffer.Reset(file)
	start, err := s.buffer.Peek(smallFile)
	if err != nil && err != io.EOF {
		return err
	}
	// Most files are small, plain and without a match, and need no decoding.
	if err == io.EOF && !bytes.Contains(start, s.text) && isPlain(start) {
		return nil
	}

	var carried []byte // the end of a long line's earlier pieces
	matched := -1
	return scanLines(ctx, s.buffer, func(line int, piece []byte, end bool) bool {
		if line == matched {
			return true
		}
		if len(carried) > 0 {
			piece = append(carried, piece...)
		}
		carried = carried[:0]
		i := bytes.Index(piece, s.text)
		if i >= 0 {
			matched = line
			return match(line+1, snippet(piece, i, i+len(s.text), end))
		}
		if !end {
			from := max(len(piece)-len(s.text)-snippetMargin, 0)
			carried = append(carried, piece[from:]...)
		}
		return true
	})
}

// isPlain reports whether data is UTF-8 text.
func isPlain(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

// snippet returns piece[from:to] with a margin, and marks where the line goes on.
func snippet(piece []byte, from, to int, end bool) string {
	from = max(from-snippetMargin, 0)
	to = min(to+snippetMargin, len(piece))
	s := strings.ToValidUTF8(string(piece[from:to]), "")
	if from > 0 {
		s = "..." + s
	}
	if to < len(piece) || !end {
		s += "..."
	}
	return s
}
