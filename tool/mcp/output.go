package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// A messageReader reads the MCP messages in a program's standard output, and
// sends all other lines to its log. The protocol forbids such lines, but
// banners and stray prints are common, and the SDK would end the session.
type messageReader struct {
	io.Closer
	lines *bufio.Scanner
	log   io.Writer
	next  bytes.Buffer
}

func newMessageReader(stdout io.ReadCloser, log io.Writer) *messageReader {
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, sdk.DefaultMaxLineLength)
	return &messageReader{Closer: stdout, lines: lines, log: log}
}

func (r *messageReader) Read(p []byte) (int, error) {
	for r.next.Len() == 0 {
		if !r.lines.Scan() {
			return 0, cmp.Or(r.lines.Err(), io.EOF)
		}
		line := bytes.Trim(r.lines.Bytes(), "\ufeff \t\r")
		r.next.Write(line)
		r.next.WriteByte('\n')
		if !isMessage(line) {
			_, _ = r.next.WriteTo(r.log) // Writing to a tail cannot fail.
		}
	}
	return r.next.Read(p)
}

// isMessage reports whether a line is meant as a JSON-RPC message or a batch of
// them. A reply without an id is not, because no request waits for it.
func isMessage(line []byte) bool {
	line = bytes.TrimPrefix(line, []byte("["))
	if !bytes.HasPrefix(line, []byte("{")) {
		return false
	}
	fields := gjson.GetManyBytes(line, "jsonrpc", "id", "method")
	return fields[0].Exists() && (fields[1].Type != gjson.Null || fields[2].Exists())
}

// A tail keeps the last lines written to it, and copies all of them to the
// user's log. It keeps only whole lines, so that no secret is cut in two and
// then missed. It is safe for concurrent use.
type tail struct {
	copy io.Writer

	mu    sync.Mutex
	lines []byte
	// midLine is set while the rest of a line whose start was dropped arrives.
	midLine bool
}

func (t *tail) Write(b []byte) (int, error) {
	const keep = 2000
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.copy != nil {
		_, _ = t.copy.Write(b) // A broken log must not stop the server.
	}
	t.lines = append(t.lines, b...)
	if t.midLine || len(t.lines) > keep {
		last := t.lines[max(0, len(t.lines)-keep):]
		_, whole, found := bytes.Cut(last, []byte("\n"))
		t.lines, t.midLine = whole, !found
	}
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.lines)
}
