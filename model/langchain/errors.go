package langchain

import (
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

var (
	// Clients give a status only in their errors' text. llms.MapError finds
	// it anywhere, and takes "142900 tokens" for a rate limit.
	statusInText = regexp.MustCompile(`(?:status code:?|googleapi: Error) ([45]\d\d)\b`)
	emptyText    = regexp.MustCompile(`(^|: )(no|empty) response$|no content in generation response`)
	networkText  = regexp.MustCompile(`network error|request timeout|connection (refused|reset)|unexpected EOF`)

	// The key is the client's secret, so it can be known only by its looks.
	keyInText = regexp.MustCompile(`\b(sk-|AIza|gsk_|xai-|hf_|key=|Bearer )[\w.*-]{8,}`)
	longWord  = regexp.MustCompile(`[\w+=-]{20,}`) // In the refusal of a key, it is taken for the key.
)

// classify gives a client's error a kind. One that it does not recognise is
// not worth a retry, and counts as a rejection.
func classify(err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*model.Error](err); ok {
		return e
	}
	e := adapter.Typed(err)
	e.Message = keyInText.ReplaceAllString(e.Message, "[key]")
	_, network := errors.AsType[net.Error](err)
	if emptyText.MatchString(e.Message) {
		e.Kind = model.ErrEmptyReply
		return e
	}
	m := statusInText.FindStringSubmatch(e.Message)
	if m != nil {
		e.Status, _ = strconv.Atoi(m[1]) // The pattern admits only numbers.
		e.Kind = adapter.Kind(e.Status, "", e.Message)
	} else if !network && !errors.Is(err, io.ErrUnexpectedEOF) && !networkText.MatchString(e.Message) {
		e.Kind = adapter.Kind(http.StatusBadRequest, "", e.Message)
	}
	if errors.Is(e, model.ErrAuth) {
		e.Message = longWord.ReplaceAllString(e.Message, "[key]")
	}
	return e
}

// A clientError reads as its typed form, and also matches the client's own error.
type clientError struct {
	typed *model.Error
	cause error
}

func (e *clientError) Error() string   { return e.typed.Error() }
func (e *clientError) Unwrap() []error { return []error{e.typed, e.cause} }
