package adapter

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
)

// maxMessage bounds the text of an error, in bytes.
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

// maxWrapping bounds how many gateways' errors are unwrapped.
const maxWrapping = 4

// A problem is what an error body says, with that of any error it wraps.
type problem struct {
	message string
	codes   string // the providers' names and numbers for it
	status  int    // the HTTP status, if a code is one
	wait    time.Duration
}

// readProblem reads the union of the providers' error bodies. A body in no
// known form is its own message.
func readProblem(body string, depth int) problem {
	if !gjson.Valid(body) || depth > maxWrapping {
		return problem{message: body}
	}
	v := gjson.Parse(body)
	if v.IsArray() { // as from Google's compatible endpoint
		v = v.Get("0")
	}
	if v.Get("error").IsObject() {
		v = v.Get("error")
	}
	code := v.Get("code")
	p := problem{
		message: cmp.Or(v.Get("message").Str, v.Get("error").Str, v.Get("detail").Str, body),
		codes:   v.Get("type").Str + " " + code.String() + " " + v.Get("details.error_code").Str,
	}
	if http.StatusText(int(code.Int())) != "" {
		p.status = int(code.Int())
	}
	for _, delay := range v.Get("details.#.retryDelay").Array() {
		p.wait, _ = time.ParseDuration(delay.Str) // Without one, the usual delay applies.
	}
	// A gateway such as OpenRouter gives the provider's own error beside its own.
	raw := v.Get("metadata.raw").String()
	if raw != "" {
		cause := readProblem(raw, depth+1)
		p.message += ": " + cause.message
		p.codes += " " + cause.codes
		p.wait = cmp.Or(p.wait, cause.wait)
	}
	return p
}

// Failure classifies an error body. The status is 0 for one that arrived
// inside a stream.
func Failure(status int, body []byte) *model.Error {
	p := readProblem(string(body), 0)
	return &model.Error{Kind: Kind(cmp.Or(status, p.status), p.codes, p.message), Status: status, Message: p.message, RetryAfter: p.wait}
}

// anyOf returns a pattern that matches any of the given ones, in any case.
func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + strings.Join(patterns, "|"))
}

// Providers give these failures no status of their own.
var (
	overflowText = anyOf(
		`maximum (context|model|prompt) length`,                                     // OpenAI, vLLM, xAI
		`(exceed|longer than).{0,40}context.(size|length|window|limit)`,             // llama.cpp, Ollama
		`context.?(size|length|window).{0,20}exceed`,                                // OpenAI, LiteLLM
		`context (length|size) of only|greater than the context length`,             // LM Studio
		`(prompt|input) (is )?too long`,                                             // Anthropic, Bedrock
		`input token count.{0,40}exceeds`,                                           // Gemini
		`max_(seq_len|prompt_tokens)`,                                               // SiliconFlow
		`(prompt|input).{0,30}exceeds (the )?max(imum)? (allowed )?(input )?length`, // Z.ai, Volcano
		`range of input length`,                                                     // DashScope
		`exceeded model token limit`,                                                // Kimi
		`reduce the length of the messages`,                                         // Groq
		`prompt token count of \d+ exceeds`,                                         // GitHub Copilot
	)

	// Spent credit often comes as a 429, though waiting does not help. The
	// numbers are Z.ai's.
	authCode = anyOf(
		`authentication_error|permission_error|invalid_api_key`,
		`billing_|insufficient_quota|exceeded_current_quota|credit_balance|(spend|usage)_limit`,
		`\b(1113|1309|1311)\b`,
	)
	authText = anyOf(`API key (not valid|expired)|credit balance is too low|insufficient balance|reached your specified.{0,20} usage limits`)

	refusalCode   = anyOf(`content_filter|_policy|invalid_prompt|data_inspection_failed`)
	malformedCode = anyOf(`tool_use_failed|output_parse_failed`) // Groq's 400 for a call that the model got wrong
	rateLimitCode = anyOf(`rate_limit`)
	invalidCode   = anyOf(`invalid_|not_found`)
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
		malformedCode.MatchString(code), status == 0 && !invalidCode.MatchString(code):
		return model.ErrUnavailable
	}
	return model.ErrBadRequest
}

// OneLine makes a server's text short and safe to print.
func OneLine(s string) string {
	s = strings.Join(strings.FieldsFunc(s, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	return text.Truncate(s, maxMessage)
}
