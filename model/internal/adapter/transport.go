package adapter

import (
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/deepgraph-go/deepgraph/model"
)

// maxErrorBody bounds how much of a failed response is read.
const maxErrorBody = 64 << 10

// transport sits below each provider's client, where it sees the headers that
// SDKs hide.
type transport struct {
	next http.RoundTripper // nil means http.DefaultTransport
}

// RoundTrip turns a redirect or a failing status into a *model.Error.
func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	next := t.next
	if next == nil {
		next = http.DefaultTransport
	}
	resp, err := next.RoundTrip(req)
	if err != nil || resp.StatusCode < http.StatusMultipleChoices {
		return resp, err
	}
	defer resp.Body.Close() //nolint:errcheck // the status is the error to report

	// Following a redirect would hand the key to whichever host it names.
	to, err := resp.Location()
	if err == nil && resp.StatusCode < http.StatusBadRequest {
		e := Errorf(model.ErrBadRequest, "the server redirects to %s://%s%s: correct the base URL", to.Scheme, to.Host, to.Path)
		e.Status = resp.StatusCode
		return nil, e
	}
	data, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // Part of a message is better than none.
	e := Failure(resp.StatusCode, data)
	if resp.StatusCode == http.StatusNotFound {
		e.Message += " (at " + req.URL.Host + req.URL.Path + ": check the base URL and the model's name)"
	}
	wait := retryAfter(resp.Header)
	if wait > 0 {
		e.RetryAfter = wait
	}
	return nil, e
}

// retryAfter returns the wait that a response asks for, or 0.
func retryAfter(h http.Header) time.Duration {
	ms, err := strconv.ParseUint(h.Get("Retry-After-Ms"), 10, 32)
	if err == nil {
		return time.Duration(ms) * time.Millisecond
	}
	value := h.Get("Retry-After")
	wait, err := time.ParseDuration(value + "s")
	if err == nil {
		return wait
	}
	at, err := http.ParseTime(value)
	if err == nil {
		return time.Until(at)
	}
	return 0
}
