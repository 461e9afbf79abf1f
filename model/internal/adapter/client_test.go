package adapter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/model"
)

type roundTripper func(*http.Request) *http.Response

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r), nil }

func respond(status int, body string, headers ...string) *http.Response {
	w := httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		w.Header().Set(headers[i], headers[i+1])
	}
	w.WriteHeader(status)
	fmt.Fprint(w, body)
	return w.Result()
}

// fetch generates a reply from a server whose body is the reply's text.
func fetch(ctx context.Context, t *testing.T, emit func(model.Delta), server roundTripper) (model.Message, error) {
	c, err := NewClient(Provider{Name: "test", URL: "http://llm.invalid"}, Settings{Model: "m", APIKey: "secret", HTTPClient: &http.Client{Transport: server}})
	if err != nil {
		t.Fatal(err)
	}
	return c.Generate(ctx, model.Request{}, emit, func(ctx context.Context, _ *Prompt, reply *Reply) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL.String(), nil)
		if err != nil {
			return err
		}
		resp, err := c.HTTP.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close() //nolint:errcheck // the body is in memory
		for buf := make([]byte, 1); ; {
			n, err := resp.Body.Read(buf)
			reply.Continue(model.PartText).Write(string(buf[:n]))
			if errors.Is(err, io.EOF) {
				reply.Stop = model.StopEnd
				return nil
			} else if err != nil {
				return err
			}
		}
	})
}

func TestRetryAfter(t *testing.T) {
	for _, tt := range []struct {
		body    string
		headers []string
		want    time.Duration
	}{
		{headers: []string{"Retry-After", "7"}, want: 7 * time.Second},
		{headers: []string{"Retry-After", "1.5"}, want: 1500 * time.Millisecond},
		{headers: []string{"Retry-After", "Sat, 01 Jan 2000 00:00:30 GMT"}, want: 30 * time.Second}, // The fake clock starts at midnight.
		{headers: []string{"Retry-After", "1", "Retry-After-Ms", "20"}, want: 20 * time.Millisecond},
		{body: `{"error":{"details":[{},{"retryDelay":"12s"}]}}`, want: 12 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, attempts := time.Now(), 0
			reply, err := fetch(t.Context(), t, nil, func(*http.Request) *http.Response {
				attempts++
				if attempts == 1 {
					return respond(http.StatusTooManyRequests, tt.body, tt.headers...)
				}
				return respond(http.StatusOK, "Hi")
			})
			if waited := time.Since(start); err != nil || reply.Text() != "Hi" || waited != tt.want {
				t.Errorf("%v: got %q and %v after %v, want a wait of %v", tt.headers, reply.Text(), err, waited, tt.want)
			}
		})
	}
}

func TestBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var times []time.Time
		_, err := fetch(t.Context(), t, nil, func(*http.Request) *http.Response {
			times = append(times, time.Now())
			return respond(http.StatusBadGateway, "", "Retry-After", "soon")
		})
		if !errors.Is(err, model.ErrUnavailable) || len(times) != 5 {
			t.Fatalf("got the error %v after %d attempts, want 5", err, len(times))
		}
		for i := range 4 {
			if wait, limit := times[i+1].Sub(times[i]), 500*time.Millisecond<<i; wait < limit/2 || wait > limit {
				t.Errorf("wait %d is %v, want from %v to %v", i, wait, limit/2, limit)
			}
		}
	})
}

func TestWaitsThatAreCutShort(t *testing.T) {
	limited := func(seconds string) roundTripper {
		return func(*http.Request) *http.Response {
			return respond(http.StatusTooManyRequests, "", "Retry-After", seconds)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		if _, err := fetch(t.Context(), t, nil, limited("3600")); !errors.Is(err, model.ErrRateLimit) || time.Since(start) != 0 {
			t.Errorf("with a long wait, got %v after %v", err, time.Since(start))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		if _, err := fetch(ctx, t, nil, limited("30")); !errors.Is(err, model.ErrRateLimit) || time.Since(start) != 0 {
			t.Errorf("with a wait past the deadline, got %v after %v", err, time.Since(start))
		}
		ctx, cancel = context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, err := fetch(ctx, t, nil, limited("30")); !errors.Is(err, context.Canceled) || time.Since(start) != time.Second {
			t.Errorf("when cancelled, got %v after %v", err, time.Since(start))
		}
	})
}

// drip answers with a byte after each pause.
func drip(r *http.Request, pauses ...time.Duration) *http.Response {
	body, w := io.Pipe()
	go func() {
		for _, pause := range pauses {
			select {
			case <-time.After(pause):
				fmt.Fprint(w, "x")
			case <-r.Context().Done():
			}
		}
		w.CloseWithError(r.Context().Err())
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: body}
}

func TestOnlySilenceIsAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(r *http.Request) *http.Response { return drip(r, 4*time.Minute, 4*time.Minute, 4*time.Minute) }
		for name, emit := range map[string]func(model.Delta){"server": nil, "consumer": func(model.Delta) { <-time.After(time.Hour) }} {
			if reply, err := fetch(t.Context(), t, emit, slow); err != nil || reply.Text() != "xxx" {
				t.Errorf("with a slow %s, got %q and %v", name, reply.Text(), err)
			}
		}
	})
}

func TestAStallIsWithdrawnAndRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts, shown := 0, ""
		emit := func(d model.Delta) {
			shown += d.Text
			if d.Withdraw {
				shown += "|"
			}
		}
		reply, err := fetch(t.Context(), t, emit, func(r *http.Request) *http.Response {
			attempts++
			if attempts == 1 {
				return drip(r, 0, time.Hour)
			}
			return respond(http.StatusOK, "Hi")
		})
		if err != nil || reply.Text() != "Hi" || shown != "x|Hi" {
			t.Errorf("got %q and %v, after showing %q", reply.Text(), err, shown)
		}
	})
}

func TestHiddenReasoningMayTakeLonger(t *testing.T) {
	for kind, want := range map[model.PartKind]time.Duration{model.PartText: defaultStall, model.PartReasoning: 6 * defaultStall} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, err := Wrap("test:m", "test", -1, 0).Generate(t.Context(), model.Request{}, nil, func(ctx context.Context, _ *Prompt, reply *Reply) error {
				reply.Start(kind)
				<-ctx.Done()
				return ctx.Err()
			})
			if waited := time.Since(start); !errors.Is(err, model.ErrUnavailable) || waited != want {
				t.Errorf("%s: got %v after %v, want a stall after %v", kind, err, waited, want)
			}
		})
	}
}

func TestErrorText(t *testing.T) {
	for want, server := range map[string]roundTripper{
		"not authorised (HTTP 401): Bad [key] (the key came from Config.APIKey)": func(*http.Request) *http.Response {
			return respond(http.StatusUnauthorized, "Bad\r\nsecret")
		},
		"(HTTP 307): the server redirects to http://moved.invalid/v1: correct the base URL": func(*http.Request) *http.Response {
			return respond(http.StatusTemporaryRedirect, "", "Location", "http://moved.invalid/v1?token=1")
		},
		"(at llm.invalid: check the base URL and the model's name)": func(*http.Request) *http.Response {
			return respond(http.StatusNotFound, "404 page not found")
		},
		"xx[ke…": func(*http.Request) *http.Response {
			return respond(http.StatusBadRequest, strings.Repeat("x", maxMessage-6)+"secret, and more")
		},
	} {
		if _, err := fetch(t.Context(), t, nil, server); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got the error %v, want it to end %q", err, want)
		}
	}
}

func TestAChangeIsLoggedOnce(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	c := Wrap("test:m", "test", 0, 0)
	req := model.Request{Tools: []model.ToolSpec{{Name: "tag", Schema: []byte(`{"properties":{"a":true}}`)}}}
	for range 2 {
		if _, err := c.newPrompt(t.Context(), req, shape{}); err != nil {
			t.Fatal(err)
		}
	}
	if strings.Count(logged.String(), `the tool "tag"`) != 1 {
		t.Errorf("the log is %q", &logged)
	}
}
