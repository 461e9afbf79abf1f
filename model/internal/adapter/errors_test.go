package adapter

import (
	"errors"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
)

func TestFailure(t *testing.T) {
	for _, tt := range []struct {
		status  int
		body    string
		kind    error
		message string // if it is checked
	}{
		{400, `{"code":20015,"message":"Bad field.","data":null}`, model.ErrBadRequest, "Bad field."},
		{404, `{"error":"No such model."}`, model.ErrBadRequest, "No such model."},
		{502, `<h1>Bad Gateway</h1>`, model.ErrUnavailable, "<h1>Bad Gateway</h1>"},
		{422, `{"detail":[1]}`, model.ErrBadRequest, `{"detail":[1]}`},
		{400, `{"error":{"message":"Bad field.","code":null,"details":{"a":1}}}`, model.ErrBadRequest, "Bad field."},
		{429, `{"error":{"message":"Pay.","code":"insufficient_quota"}}`, model.ErrAuth, "Pay."},
		{429, `{"error":{"message":"The prompt is too long for this minute's budget."}}`, model.ErrRateLimit, ""},
		{400, `{"error":{"code":"content_filter"}}`, model.ErrRefusal, ""},
		{413, ``, model.ErrOverflow, ""},
		{400, `{"error":{"type":"exceed_context_size_error"}}`, model.ErrOverflow, ""},
		{500, `{"error":{"message":"Context size has been exceeded."}}`, model.ErrOverflow, ""},
		{400, `{"message":"length of prompt_tokens (9000) must be less than max_seq_len (8192)"}`, model.ErrOverflow, ""},
		{400, `{"message":"The input (9000 tokens) is longer than the model's context length (8192 tokens)."}`, model.ErrOverflow, ""},
		{400, `{"message":"max_tokens is too large: 99999"}`, model.ErrBadRequest, ""},
		{400, `{"message":"Prompt exceeds max length"}`, model.ErrOverflow, ""},
		{400, `{"message":"Input length 9 exceeds the maximum length 8"}`, model.ErrOverflow, ""},
		{400, `{"message":"Range of input length should be [1, 8]"}`, model.ErrOverflow, ""},
		{400, `{"message":"Your request exceeded model token limit: 8"}`, model.ErrOverflow, ""},
		{400, `{"message":"This model's maximum prompt length is 8"}`, model.ErrOverflow, ""},
		{400, `{"message":"Please reduce the length of the messages or completion."}`, model.ErrOverflow, ""},
		{400, `[{"error":{"message":"Bad field."}}]`, model.ErrBadRequest, "Bad field."},
		{400, `{"error":{"message":"Upstream failed","metadata":{"raw":"Bad field."}}}`, model.ErrBadRequest, "Upstream failed: Bad field."},
		{502, `{"error":{"metadata":{"raw":{"error":{"code":"context_length_exceeded"}}}}}`, model.ErrOverflow, ""},
		{400, `{"error":{"code":"tool_use_failed"}}`, model.ErrUnavailable, ""},
		{429, `{"error":{"code":"1113"}}`, model.ErrAuth, ""},
		{429, `{"error":{"type":"exceeded_current_quota_error"}}`, model.ErrAuth, ""},
		{429, `{"error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`, model.ErrAuth, ""},
		{0, `{"error":{"type":"rate_limit_error"}}`, model.ErrRateLimit, ""},
		{0, `{"error":{"type":"invalid_request_error"}}`, model.ErrBadRequest, ""},
		{0, `{"error":{"code":401}}`, model.ErrAuth, ""},
		{0, `{"error":{"code":"new_trouble"}}`, model.ErrUnavailable, ""},
	} {
		e := Failure(tt.status, []byte(tt.body))
		if !errors.Is(e, tt.kind) || e.Status != tt.status || tt.message != "" && e.Message != tt.message {
			t.Errorf("%d %s: got %v, want %q", tt.status, tt.body, e, tt.kind)
		}
	}
}
