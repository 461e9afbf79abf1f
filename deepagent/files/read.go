package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

type readArgs struct {
	FilePath  string `json:"file_path"`
	Offset    int    `json:"offset,omitempty" jsonschema:"description=How many lines to skip,minimum=0"`
	Limit     int    `json:"limit,omitempty" jsonschema:"description=How many lines to read (default 100),minimum=1"`
	SkipBytes int    `json:"skip_bytes,omitempty" jsonschema:"description=Only to continue a very long line: the value that the last page gave,minimum=0"`
}

const (
	defaultLines = 100
	footerRoom   = 300 // what a result keeps free for its closing note
)

func (w *workspace) read(ctx context.Context, args readArgs) (string, error) {
	at, err := w.locate(ctx, toolRead, args.FilePath)
	if err != nil {
		return "", err
	}
	f, err := w.openSeen(ctx, at)
	if err != nil {
		return "", failed("read", at.path, err)
	}
	defer f.Close() //nolint:errcheck // it was only read
	args.Limit = cmp.Or(args.Limit, defaultLines)
	page, err := readPage(ctx, f, args, w.maxResult-footerRoom)
	return page, failed("read", at.path, err)
}

// readPage returns the lines that args ask for, or as many as fit in size
// bytes. It reads no further, so it gives a line count only at the file's end.
func readPage(ctx context.Context, file io.Reader, args readArgs, size int) (string, error) {
	var page, text []byte // text is the line so far
	var footer string
	lines, skip := 0, args.SkipBytes
	more := func() string {
		return fmt.Sprintf("[Lines %d-%d. There is more: continue with offset=%d.]", args.Offset+1, lines, lines)
	}
	err := scanLines(ctx, file, func(line int, piece []byte, end bool) bool {
		switch {
		case line < args.Offset:
			if end {
				lines++
			}
			return true
		case line-args.Offset == args.Limit:
			footer = more()
			return false
		}
		n := min(skip, len(piece))
		skip, text = skip-n, append(text, piece[n:]...)
		if len(page)+len(text) > size {
			if footer = more(); len(page) == 0 {
				text = []byte(head(string(text), size))
				page = appendLine(page, line, text)
				footer = fmt.Sprintf("[Line %d is longer: continue with offset=%d and skip_bytes=%d.]", line+1, line, args.SkipBytes+len(text))
			}
			return false
		}
		if end {
			page, text, skip, lines = appendLine(page, line, text), text[:0], 0, lines+1
		}
		return true
	})
	switch bad := (*lineError)(nil); {
	case errors.As(err, &bad) && bad.line-args.Offset == args.Limit:
		footer = more() // the fault is on the next page
	case err != nil:
		return "", err
	case footer != "":
	case lines == 0:
		return "[The file is empty.]", nil
	case lines <= args.Offset:
		return "", fmt.Errorf("offset %d is past its end: it has %s", args.Offset, count(lines, "line"))
	case args.Offset > 0:
		footer = fmt.Sprintf("[Lines %d-%d of %d.]", args.Offset+1, lines, lines)
	}
	return strings.TrimSuffix(string(page)+footer, "\n"), nil
}

func appendLine(page []byte, line int, text []byte) []byte {
	return fmt.Appendf(page, "%6d\t%s\n", line+1, bytes.ToValidUTF8(text, nil)) // skip_bytes may split a character
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
