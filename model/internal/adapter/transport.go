package adapter

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/deepgraph-go/deepgraph/model"
)

// maxErrorBody bounds how much of a failed response is read.
const maxErrorBody = 64 << 10

// transport sits below each provider's client, where it sees the headers and
// the pauses that SDKs hide.
type transport struct {
	next  http.RoundTripper // nil means http.DefaultTransport
	stall time.Duration
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	next := t.next
	if next == nil {
		next = http.DefaultTransport
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	body := &watchedBody{ctx: ctx, cancel: cancel, stall: t.stall}
	body.timer = time.AfterFunc(t.stall, func() {
		cancel(Errorf(model.ErrUnavailable, "the server sent nothing for %v", t.stall))
	})
	resp, err := next.RoundTrip(req.WithContext(ctx))
	body.timer.Stop()
	if err != nil {
		defer cancel(nil)
		return nil, body.explain(err)
	}
	body.ReadCloser, resp.Body = resp.Body, body
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer body.Close() //nolint:errcheck // the status is the error to report

	// Following a redirect would hand the key to whichever host it names.
	if to, err := resp.Location(); err == nil && resp.StatusCode < http.StatusBadRequest {
		e := Errorf(model.ErrBadRequest, "the server redirects to %s://%s%s: correct the base URL", to.Scheme, to.Host, to.Path)
		e.Status = resp.StatusCode
		return nil, e
	}
	data, _ := io.ReadAll(io.LimitReader(body, maxErrorBody)) // Part of a message is better than none.
	e := Failure(resp.StatusCode, data)
	if resp.StatusCode == http.StatusNotFound {
		e.Message += " (at " + req.URL.Host + req.URL.Path + ": check the base URL and the model's name)"
	}
	if wait := retryAfter(resp.Header); wait > 0 {
		e.RetryAfter = wait
	}
	return nil, e
}

func retryAfter(h http.Header) time.Duration {
	if ms, err := strconv.ParseUint(h.Get("Retry-After-Ms"), 10, 32); err == nil {
		return time.Duration(ms) * time.Millisecond
	}
	value := h.Get("Retry-After")
	if wait, err := time.ParseDuration(value + "s"); err == nil {
		return wait
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	return 0
}

// A watchedBody cancels its request when one Read waits too long. The time
// between reads belongs to the consumer, and does not count.
type watchedBody struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.stall)
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.explain(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

// explain prefers the reason for a cancellation to its symptom.
func (b *watchedBody) explain(err error) error {
	if cause := context.Cause(b.ctx); cause != nil {
		return cause
	}
	return err
}
