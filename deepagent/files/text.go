package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFile limits a file that is held whole. Even if JSON escapes every byte,
// it fits in one write to a channel.
const maxFile = 10 << 20

var (
	errBinary   = errors.New("it holds NUL bytes, so it is binary, or text in an encoding other than UTF-8 or UTF-16 with a byte order mark")
	errEncoding = errors.New("it is not valid UTF-8, so it is binary, or text that must first be saved as UTF-8")
)

// A textReader turns a file into UTF-8, and fails where it stops being text.
type textReader struct{ r io.Reader }

func newTextReader(r io.Reader) textReader {
	return textReader{transform.NewReader(r, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))}
}

func (t textReader) Read(p []byte) (int, error) {
	n, err := t.r.Read(p)
	if i := bytes.IndexByte(p[:n], 0); i >= 0 {
		return i, errBinary
	}
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = errEncoding
	}
	return n, err
}

// decode returns a file's text, with the line ends that it has.
func decode(data []byte) (string, error) {
	var text strings.Builder
	if _, err := io.Copy(&text, newTextReader(bytes.NewReader(data))); err != nil {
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

func withLF(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

// An lfReader is withLF for a stream.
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
	for line, begun := 0, false; ; {
		if r.Buffered() == 0 || line%1024 == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		piece, err := r.ReadSlice('\n')
		switch {
		case err == nil:
			if !fn(line, piece[:len(piece)-1], true) {
				return nil
			}
			line, begun = line+1, false
		case errors.Is(err, bufio.ErrBufferFull):
			if begun = true; !fn(line, piece, false) {
				return nil
			}
		case err == io.EOF:
			if begun || len(piece) > 0 {
				fn(line, piece, true)
			}
			return nil
		default:
			return &lineError{line, err}
		}
	}
}

// A lineError is where a file stopped being readable.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("%v (line %d)", e.err, e.line+1) }
func (e *lineError) Unwrap() error { return e.err }

// head returns at most n bytes of s, and splits no character.
func head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}
