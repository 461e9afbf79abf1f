package gemini

import (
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
	err  error
	args []json.RawMessage // of the calls that the SDK has yet to yield
	line []byte            // so far
}

type tapKey struct{}

// A tapTransport feeds the tap in a request's context.
type tapTransport struct{ next http.RoundTripper }

func (t tapTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if own, ok := req.Context().Value(tapKey{}).(*tap); ok && err == nil {
		*own = tap{} // The SDK may be resuming a stream that broke.
		resp.Body = tappedBody{resp.Body, own}
	}
	return resp, err
}

type tappedBody struct {
	io.ReadCloser
	tap *tap
}

func (b tappedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	for piece := range bytes.Lines(p[:n]) {
		if b.tap.line = append(b.tap.line, piece...); piece[len(piece)-1] == '\n' {
			b.tap.endLine()
		}
	}
	if err != nil {
		b.tap.endLine()
		if !errors.Is(err, io.EOF) {
			b.tap.err, err = err, io.EOF
		}
	}
	return n, err
}

func (t *tap) endLine() {
	data := bytes.TrimPrefix(t.line, []byte("data:"))
	t.line = t.line[:0]
	var chunk struct {
		Candidates []struct {
			Content struct {
				Parts []struct {
					FunctionCall *struct{ Args json.RawMessage }
				}
			}
		}
	}
	if !bytes.Contains(data, []byte(`"functionCall"`)) || json.Unmarshal(data, &chunk) != nil || len(chunk.Candidates) == 0 {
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
	var rounded object
	exact, err := adapter.DecodeObject(raw)
	if err != nil || json.Unmarshal(raw, &rounded) != nil || !reflect.DeepEqual(rounded, args) {
		return args // There are none, or the tap missed a call.
	}
	return exact
}
