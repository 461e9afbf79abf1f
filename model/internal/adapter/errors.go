package adapter

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/deepgraph-go/deepgraph/model"
)

// maxMessage bounds the text of an error, in runes.
const maxMessage = 1000

// Errorf returns an error of the given kind. [Client.Explain] names the model.
func Errorf(kind error, format string, args ...any) *model.Error {
	return &model.Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Typed returns a copy of the *model.Error in err, or else err as a failure to
// reach the model.
func Typed(err error) *model.Error {
	if e, ok := errors.AsType[*model.Error](err); ok {
		return new(*e)
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // The URL may hold a key.
	}
	return Errorf(model.ErrUnavailable, "%v", err)
}

// problem is the union of the providers' error bodies.
type problem struct {
	Error   json.RawMessage `json:"error"` // a problem, or a string
	Message string          `json:"message"`
	Type    string          `json:"type"`
	Code    json.RawMessage `json:"code"` // a name, or a number
	Details []struct {
		RetryDelay string `json:"retryDelay"`
	} `json:"details"`
}

// Failure classifies an error body. The status is 0 for one that arrived
// inside a stream.
func Failure(status int, body []byte) *model.Error {
	// Decoding keeps the fields that fit. If none does, the body is the message.
	var p problem
	_ = json.Unmarshal(body, &p)
	if inner := p.Error; json.Unmarshal(inner, &p.Message) != nil {
		_ = json.Unmarshal(inner, &p)
	}
	e := &model.Error{Status: status, Message: cmp.Or(p.Message, string(body))}
	var code int
	if json.Unmarshal(p.Code, &code) == nil && status == 0 && http.StatusText(code) != "" {
		status = code
	}
	e.Kind = Kind(status, p.Type+" "+string(p.Code), e.Message)
	for _, d := range p.Details {
		if wait, err := time.ParseDuration(d.RetryDelay); err == nil {
			e.RetryAfter = wait
		}
	}
	return e
}

// Providers give these failures no status of their own.
var (
	overflowText = regexp.MustCompile(`(?i)context.length.exceeded|maximum context length|(exceed|longer than).{0,40}context.(size|length|window|limit)|` +
		`context.(size|length|window).{0,20}exceed|(prompt|input) is too long|input token count.{0,40}exceeds|max_(seq_len|prompt_tokens)|maximum model length`)
	authCode      = regexp.MustCompile(`authentication_error|permission_error|billing_error|invalid_api_key|insufficient_quota`)
	authText      = regexp.MustCompile(`API key (not valid|expired)|credit balance is too low`)
	refusalCode   = regexp.MustCompile(`content_filter|_policy|invalid_prompt`)
	rateLimitCode = regexp.MustCompile(`rate_limit`)
	invalidCode   = regexp.MustCompile(`invalid_|not_found`)
)

// Kind picks the kind of an error from its HTTP status (0 if it has none),
// the provider's names for it, and its message.
func Kind(status int, code, message string) error {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusPaymentRequired, status == http.StatusForbidden,
		authCode.MatchString(code), authText.MatchString(message):
		return model.ErrAuth
	case status == http.StatusTooManyRequests, status == 0 && rateLimitCode.MatchString(code):
		return model.ErrRateLimit
	case status == http.StatusRequestEntityTooLarge, overflowText.MatchString(code), overflowText.MatchString(message):
		return model.ErrOverflow
	case refusalCode.MatchString(code):
		return model.ErrRefusal
	case status == http.StatusRequestTimeout, status == http.StatusConflict, status >= http.StatusInternalServerError,
		status == 0 && !invalidCode.MatchString(code):
		return model.ErrUnavailable
	}
	return model.ErrBadRequest
}

// OneLine makes a server's text short and safe to print.
func OneLine(s string) string {
	s = strings.Join(strings.FieldsFunc(s, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if runes := []rune(s); len(runes) > maxMessage {
		return string(runes[:maxMessage]) + "…"
	}
	return s
}

// Rejects reports whether err is a server's rejection of a request for the
// sake of the named field.
func Rejects(err error, field string) bool {
	e, ok := errors.AsType[*model.Error](err)
	return ok && e.Status != 0 && errors.Is(e, model.ErrBadRequest) && strings.Contains(e.Message, field)
}
