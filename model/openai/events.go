package openai

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"mime"
	"net/http"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// maxEvent bounds one line of a stream. Some servers send a call whole, with
// a file in its arguments.
const maxEvent = 32 << 20

// events yields the data of each server-sent event, which is valid until the
// next. A response that is plain JSON is a single event.
func events(resp *http.Response) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
		switch mediaType {
		case "application/json":
			yield(io.ReadAll(io.LimitReader(resp.Body, maxEvent)))
			return
		case "text/html":
			yield(nil, adapter.Errorf(model.ErrBadRequest, "the server answered with a web page: check the base URL, which usually ends in /v1"))
			return
		}
		lines := bufio.NewScanner(resp.Body)
		lines.Buffer(nil, maxEvent)
		var data []byte
		for lines.Scan() {
			value, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
			if isData {
				data = append(data, value...)
				data = append(data, '\n')
			}
			if len(lines.Bytes()) > 0 {
				continue
			}
			// A blank line ends an event.
			event := bytes.TrimSpace(data)
			if len(event) > 0 && !yield(event, nil) {
				return
			}
			data = data[:0]
		}
		event := bytes.TrimSpace(data)
		if lines.Err() != nil || len(event) > 0 {
			yield(event, lines.Err())
		}
	}
}

func decode(data []byte, v any) error {
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("malformed reply: %w", err)
	}
	return nil
}
