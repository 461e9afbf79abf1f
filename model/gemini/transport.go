package gemini

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"

	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// A tap keeps what the SDK would mishandle in one attempt's response. It would
// print each failed read, every cancellation included, to the standard logger,
// and it rounds the numbers in a call's arguments to float64.
type tap struct {
	err error
	// args holds the arguments of the calls that the SDK has yet to yield.
	args []json.RawMessage
}

type tapKey struct{}

// A tapTransport feeds the tap in a request's context.
type tapTransport struct{ next http.RoundTripper }

func (t tapTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if own, ok := req.Context().Value(tapKey{}).(*tap); ok && err == nil {
		*own = tap{} // The SDK may be resuming a stream that broke.
		resp.Body = &tappedBody{Closer: resp.Body, lines: bufio.NewReader(resp.Body), tap: own}
	}
	return resp, err
}

// A tappedBody shows a tap each line of a stream. It leaves out the comments
// with which gateways keep a connection alive, since the SDK fails on them.
type tappedBody struct {
	io.Closer
	lines *bufio.Reader
	tap   *tap

	// unread is what is left of the current line.
	unread []byte
	// inEvent is set if a line has been passed on since the last blank one.
	inEvent bool
	ended   bool
}

func (b *tappedBody) Read(p []byte) (int, error) {
	for len(b.unread) == 0 {
		if b.ended {
			return 0, io.EOF
		}
		b.nextLine()
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (b *tappedBody) nextLine() {
	line, err := b.lines.ReadBytes('\n')
	b.ended = err != nil
	if err != nil && !errors.Is(err, io.EOF) {
		b.tap.err = err
	}
	blank := len(bytes.TrimSpace(line)) == 0
	if bytes.HasPrefix(line, []byte(":")) || blank && !b.inEvent {
		return
	}
	b.unread, b.inEvent = line, !blank
	b.tap.keepArgs(bytes.TrimPrefix(line, []byte("data:")))
}

// keepArgs keeps the arguments of the calls in a chunk.
func (t *tap) keepArgs(data []byte) {
	var chunk struct {
		Candidates []struct {
			Content struct {
				Parts []struct {
					FunctionCall *struct{ Args json.RawMessage }
				}
			}
		}
	}
	if !bytes.Contains(data, []byte(`"functionCall"`)) {
		return
	}
	err := json.Unmarshal(data, &chunk)
	if err != nil || len(chunk.Candidates) == 0 {
		return
	}
	for _, p := range chunk.Candidates[0].Content.Parts {
		if p.FunctionCall != nil {
			t.args = append(t.args, p.FunctionCall.Args)
		}
	}
}

// exact returns the next call's arguments with their numbers as the server wrote
// them, given what the SDK made of them.
func (t *tap) exact(args object) object {
	if len(t.args) == 0 {
		return args
	}
	raw := t.args[0]
	t.args = t.args[1:]
	exact, exactErr := adapter.DecodeObject(raw)
	var rounded object
	roundedErr := json.Unmarshal(raw, &rounded)
	if exactErr != nil || roundedErr != nil || !reflect.DeepEqual(rounded, args) {
		return args // There are none, or the tap missed a call.
	}
	return exact
}
