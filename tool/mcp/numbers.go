package mcp

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// The SDK decodes structured content and schemas as float64, which turns an id
// above 2^53 into another. So long integers pass through it as marked strings.
const (
	exactDigits = 15                       // A float64 holds any integer with this many digits.
	maxNumber   = sdk.DefaultMaxLineLength // The SDK refuses a longer message anyway.
	numberMark  = "\x00n:"
	numberOpen  = `"\u0000n:`
)

var markedNumber = regexp.MustCompile(regexp.QuoteMeta(numberOpen) + `(-?\d+)"`)

// encode returns a value that the SDK decoded as JSON again, with exact integers.
func encode(v any) json.RawMessage {
	raw, _ := json.Marshal(v) // It came from JSON.
	return markedNumber.ReplaceAll(raw, []byte("$1"))
}

// A numberMarker marks the long integers in a stream of JSON-RPC messages, bare
// or in server-sent events. It leaves alone the fields of a message and of its
// result, such as id, which the SDK needs as numbers.
type numberMarker struct {
	io.ReadCloser
	out bytes.Buffer
	err error

	number            []byte // It holds the bytes of a number that has not ended yet.
	depth             int
	inString, escaped bool
}

func (m *numberMarker) Read(p []byte) (int, error) {
	for m.out.Len() == 0 && m.err == nil && len(p) > 0 {
		var n int
		n, m.err = m.ReadCloser.Read(p)
		for _, c := range p[:n] {
			m.take(c)
		}
	}
	if m.out.Len() == 0 {
		return 0, m.err
	}
	return m.out.Read(p)
}

// take handles the next byte of the stream.
func (m *numberMarker) take(c byte) {
	starts := c == '-' || '0' <= c && c <= '9'
	continues := len(m.number) > 0 && (c == '.' || c == 'e' || c == 'E' || c == '+')
	if !m.inString && m.depth > 2 && (starts || continues) && len(m.number) < maxNumber {
		m.number = append(m.number, c)
		return
	}
	if len(m.number) > exactDigits && !bytes.ContainsAny(m.number, ".eE") {
		m.out.WriteString(numberOpen + string(m.number) + `"`)
	} else {
		m.out.Write(m.number)
	}
	m.number = m.number[:0]
	m.out.WriteByte(c)

	switch {
	case c == '\n': // No string holds one, so a stray quote in an event's comment ends here.
		m.inString, m.escaped = false, false
	case m.escaped:
		m.escaped = false
	case m.inString:
		m.inString, m.escaped = c != '"', c == '\\'
	case c == '"':
		m.inString = true
	case c == '{' || c == '[':
		m.depth++
	case c == '}' || c == ']':
		m.depth = max(m.depth-1, 0)
	}
}
