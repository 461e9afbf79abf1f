package files

import (
	"bytes"
	"errors"
	"io"
	"strings"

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
