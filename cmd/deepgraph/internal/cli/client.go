package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// A serverClient reaches the thread service of the server at --server.
type serverClient struct {
	base  *url.URL
	token string
	http  http.Client
}

func newClient(server string) (*serverClient, error) {
	base, err := url.Parse(server)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.User != nil || base.RawQuery != "" {
		return nil, refusef("--server must be a URL like http://%s, with no password or query: the token goes in %s", defaultAddr, tokenVar)
	}
	c := &serverClient{base: base, token: os.Getenv(tokenVar)}
	// The token is for that server alone.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// send returns the body of a response that has succeeded.
func (c *serverClient) send(ctx context.Context, route string, query url.Values, body []byte) (io.ReadCloser, error) {
	method, path, _ := strings.Cut(route, " ")
	target := c.base.JoinPath(path)
	target.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.http.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("the server at %s did not answer: %w", c.base, failure.Err)
	}
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }() // Nothing was written.
	return nil, c.errorOf(resp)
}

// A serverError has a server's words, and the kind that its status stands for.
type serverError struct {
	detail string
	kind   error
}

func (e serverError) Error() string { return e.detail }
func (e serverError) Unwrap() error { return e.kind }

// maxProblem bounds what is read of a response that has failed.
const maxProblem = 1 << 20

func (c *serverClient) errorOf(resp *http.Response) error {
	var problem struct{ Detail string }
	err := json.NewDecoder(io.LimitReader(resp.Body, maxProblem)).Decode(&problem)
	if err != nil || problem.Detail == "" || strings.HasPrefix(problem.Detail, "there is no route") {
		return fmt.Errorf("%s answered %q: check that it is the URL of a deepgraph server of this version", c.base, resp.Status)
	}
	switch resp.StatusCode {
	case http.StatusUnauthorized:
		return refusef("the server at %s does not know you (%s): set %s to your token", c.base, problem.Detail, tokenVar)
	case http.StatusForbidden:
		return refusal{errors.New(problem.Detail)}
	case http.StatusNotFound:
		return serverError{problem.Detail, checkpoint.ErrNotFound}
	case http.StatusConflict:
		return serverError{problem.Detail, threads.ErrStale}
	case http.StatusUnprocessableEntity:
		return serverError{problem.Detail, threads.ErrInvalid}
	}
	return errors.New(problem.Detail)
}

// fetch returns the JSON that a route answers with.
func fetch[T any](ctx context.Context, c *serverClient, route string, query url.Values, body []byte) (v T, err error) {
	answer, err := c.send(ctx, route, query, body)
	if err != nil {
		return v, err
	}
	defer func() { _ = answer.Close() }() // Nothing was written.
	if err := json.NewDecoder(answer).Decode(&v); err != nil {
		return v, fmt.Errorf("the answer of the server at %s cannot be read: %w", c.base, err)
	}
	return v, nil
}

func (c *serverClient) Summaries(ctx context.Context, status checkpoint.Status) (threads.Summaries, error) {
	return fetch[threads.Summaries](ctx, c, "GET /command/threads", url.Values{"status": {string(status)}}, nil)
}

func (c *serverClient) Find(ctx context.Context, prefix string) (string, error) {
	return fetch[string](ctx, c, "GET /command/find", url.Values{"thread": {prefix}}, nil)
}

func (c *serverClient) View(ctx context.Context, id string, at uint64) (threads.View, error) {
	return fetch[threads.View](ctx, c, "GET /command/show", url.Values{"thread": {id}, "checkpoint": {fmt.Sprint(at)}}, nil)
}

func (c *serverClient) Transcript(ctx context.Context, id string, calls []string) (threads.Conversation, error) {
	return fetch[threads.Conversation](ctx, c, "GET /command/transcript", url.Values{"thread": {id}, "call": calls}, nil)
}

func (c *serverClient) History(ctx context.Context, id string, limit uint64) (threads.History, error) {
	return fetch[threads.History](ctx, c, "GET /command/history", url.Values{"thread": {id}, "limit": {fmt.Sprint(limit)}}, nil)
}

// resume has the server continue a thread, and waits until it has gone as far as it can.
func (c *serverClient) resume(ctx context.Context, r threads.Resumption) (threads.Outcome, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return threads.Outcome{}, err
	}
	run, err := fetch[string](ctx, c, "POST /command/resume", nil, body)
	if err != nil {
		return threads.Outcome{}, asRefusal(err)
	}
	for {
		outcome, err := fetch[threads.Outcome](ctx, c, "GET /command/outcome", url.Values{"thread": {r.Thread}, "run": {run}}, nil)
		if ctx.Err() != nil {
			err = errInterrupted
		}
		err = asRefusal(err)
		switch {
		case errors.As(err, new(refusal)):
			return outcome, err
		case err != nil:
			return outcome, fmt.Errorf("%w\nThe server has stored run %s, and goes on with it.", err, run) //nolint:staticcheck // It is for people.
		case outcome.Status != checkpoint.Running:
			return outcome, nil
		}
	}
}
