// Package textfile reads, searches and edits text as people save it: in UTF-8
// or UTF-16, with any line ends. All of it is shown, and matched, as UTF-8 with
// LF line ends.
package textfile

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	errBinary   = errors.New("it holds NUL bytes, so it is binary, or text in an encoding other than UTF-8 or UTF-16 with a byte order mark")
	errEncoding = errors.New("it is not valid UTF-8, so it is binary, or text that must first be saved as UTF-8")
)

// A textReader turns a file into UTF-8, and fails where it stops being text.
type textReader struct{ r io.Reader }

func newTextReader(r io.Reader) textReader {
	toUTF8 := transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)
	return textReader{transform.NewReader(r, toUTF8)}
}

func (t textReader) Read(p []byte) (int, error) {
	n, err := t.r.Read(p)
	nul := bytes.IndexByte(p[:n], 0)
	if nul >= 0 {
		return nul, errBinary
	}
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = errEncoding
	}
	return n, err
}

// Decode returns a file's text, with the line ends that it has.
func Decode(file []byte) (string, error) {
	var text strings.Builder
	if _, err := io.Copy(&text, newTextReader(bytes.NewReader(file))); err != nil {
		return "", err
	}
	return text.String(), nil
}

// encodeLike returns text in the encoding of the file that it came from.
func encodeLike(file []byte, text string) ([]byte, error) {
	e := encoding.Nop
	switch {
	case bytes.HasPrefix(file, []byte("\xef\xbb\xbf")):
		e = unicode.UTF8BOM
	case bytes.HasPrefix(file, []byte("\xff\xfe")):
		e = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(file, []byte("\xfe\xff")):
		e = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return e.NewEncoder().Bytes([]byte(text))
}

// WithLF returns text with every CRLF and CR changed to LF.
func WithLF(text string) string {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	return strings.ReplaceAll(text, "\r", "\n")
}

// An lfReader is WithLF for a stream.
type lfReader struct {
	r       io.Reader
	afterCR bool
}

func (l *lfReader) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if !l.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	out := p[:0]
	for _, c := range p[:n] {
		switch {
		case c == '\r':
			out = append(out, '\n')
		case c != '\n' || !l.afterCR:
			out = append(out, c)
		}
		l.afterCR = c == '\r'
	}
	return len(out), err
}

// scanLines calls fn with each line of a file, without its line end, until fn
// returns false. Lines count from 0. A long one comes in pieces, the last with
// end set, so memory stays small whatever the file.
func scanLines(ctx context.Context, file io.Reader, fn func(line int, piece []byte, end bool) bool) error {
	r := bufio.NewReader(&lfReader{r: newTextReader(file)})
	line := 0
	midLine := false
	for {
		if r.Buffered() == 0 || line%1024 == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		piece, err := r.ReadSlice('\n')
		var more bool
		switch {
		case err == nil:
			more = fn(line, piece[:len(piece)-1], true)
			line++
			midLine = false
		case errors.Is(err, bufio.ErrBufferFull):
			more = fn(line, piece, false)
			midLine = true
		case err != io.EOF:
			return &lineError{line, err}
		case midLine || len(piece) > 0:
			fn(line, piece, true)
		}
		if !more {
			return nil
		}
	}
}

// A lineError says where a file stopped being readable.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("%v (line %d)", e.err, e.line+1) }
func (e *lineError) Unwrap() error { return e.err }

// Count returns n and a regular noun, in the plural if need be.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
