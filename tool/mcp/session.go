package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A call that loses its connection fails with one of these. Only the first is
// safe to send again.
var (
	errUndelivered = errors.New("the call was not delivered")
	errInDoubt     = errors.New("the connection failed, and the call may or may not have taken effect")
)

// codeRejected marks an error that the SDK made up for a failed HTTP request.
// A status such as 504 may be a gateway's, with the server still at work.
const codeRejected = -32005

// A session lasts until the server exits or forgets it.
type session struct {
	*sdk.ClientSession
	tools []*sdk.Tool

	// One of these is the way to the server, and the other is nil.
	process *process
	http    *sdk.StreamableClientTransport

	// life ends with the session, and end ends it.
	life context.Context
	end  context.CancelFunc
}

// listTools reads all pages of the server's tools. Every session must do so,
// because that is how the SDK learns which arguments to repeat as HTTP headers.
// Of two tools with one name the first is kept, since calls cannot tell them apart.
func (s *session) listTools(ctx context.Context) error {
	capabilities := s.InitializeResult().Capabilities
	if capabilities == nil || capabilities.Tools == nil {
		return nil
	}
	names := map[string]bool{}
	cursors := map[string]bool{}
	for cursor := ""; !cursors[cursor]; {
		cursors[cursor] = true
		page, err := s.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
		if err != nil {
			return s.process.explain(err)
		}
		before := len(s.tools)
		for _, t := range page.Tools {
			if !names[t.Name] {
				names[t.Name] = true
				s.tools = append(s.tools, t)
			}
		}
		if page.NextCursor == "" {
			return nil
		}
		if len(page.Tools) > 0 && len(s.tools) == before {
			break
		}
		cursor = page.NextCursor
	}
	return errors.New("the pages of its list of tools go round in a circle")
}

// call sends one call, once.
func (s *session) call(ctx context.Context, name string, args json.RawMessage) (*sdk.CallToolResult, error) {
	params := &sdk.CallToolParams{Name: name, Arguments: args}
	if s.process != nil {
		return s.callProgram(ctx, params)
	}
	return s.callHTTP(ctx, params)
}

// callProgram sends a call over stdio. If the program is gone, the call counts as
// not run only if nothing was written to the program meanwhile.
func (s *session) callProgram(ctx context.Context, params *sdk.CallToolParams) (*sdk.CallToolResult, error) {
	before := s.process.stdin.written.Load()
	res, err := s.CallTool(ctx, params)
	if err == nil || ctx.Err() != nil || isAnswer(err) {
		return res, err
	}
	s.end()
	err = s.process.explain(err)
	if s.process.stdin.written.Load() == before {
		return nil, fmt.Errorf("%w: %w", errUndelivered, err)
	}
	return nil, fmt.Errorf("%w: %w", errInDoubt, err)
}

// callHTTP sends a call over HTTP. A failed call counts as not run only if no
// request was sent, or the server has forgotten the session.
func (s *session) callHTTP(ctx context.Context, params *sdk.CallToolParams) (*sdk.CallToolResult, error) {
	traced, d := traceDelivery(ctx)
	res, err := s.CallTool(traced, params)
	if err == nil {
		return res, nil
	}
	if ctx.Err() != nil {
		// The SDK tells the server in the background, and would drop the notice
		// if the session were closed first.
		select {
		case <-d.cancelSent:
		case <-time.After(grace):
		}
		return nil, err
	}

	// This comes before the session is ended, which makes the server forget it.
	status := d.refusal.Load()
	turnedAway := !d.mayHaveRun.Load()
	forgotten := turnedAway && status != 0 && s.isForgotten(ctx, status)

	// The SDK goes on using a session after an error of its protocol's type only.
	_, usable := errors.AsType[*jsonrpc.Error](err)
	if forgotten || !usable && !isAnswer(err) {
		s.end()
	}
	if cause, ok := errors.AsType[*url.Error](err); ok {
		err = cause
	}
	switch {
	case forgotten, turnedAway && status == 0:
		return nil, fmt.Errorf("%w: %w", errUndelivered, err)
	case isAnswer(err):
		return nil, err
	}
	return nil, fmt.Errorf("%w: %w", errInDoubt, err)
}

// isForgotten reports whether a call was refused with an HTTP status because the
// server no longer knows the session. The protocol's status for that is 404, but
// servers also use 400 and others, and some give the same for a tool that ran
// and failed. So it counts only if the list of tools is now refused alike.
func (s *session) isForgotten(ctx context.Context, status int64) bool {
	if s.ID() == "" || status == http.StatusTooManyRequests {
		return false
	}
	return s.listStatus(ctx) == status
}

// listStatus returns the HTTP status of a request for the session's tools, or 0
// if there is none. It goes around the SDK, which sends nothing after a refusal.
func (s *session) listStatus(ctx context.Context) int64 {
	// Parallel calls check at once, and a server may refuse an id that is in use.
	body := strings.NewReader(`{"jsonrpc":"2.0","id":"` + rand.Text() + `","method":"tools/list","params":{}}`)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.http.Endpoint, body)
	if err != nil {
		return 0
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	req.Header.Set("Mcp-Protocol-Version", s.InitializeResult().ProtocolVersion)
	req.Header.Set(sessionHeader, s.ID())
	resp, err := s.http.HTTPClient.Do(req)
	if err != nil {
		return 0
	}
	_ = resp.Body.Close()
	return int64(resp.StatusCode)
}

// isAnswer reports whether err is what the server answered, rather than a
// failure to hear from it.
func isAnswer(err error) bool {
	if answer, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return answer.Code != codeRejected
	}
	// The SDK has no type for a server that kept asking to be called again.
	return err != nil && strings.HasPrefix(err.Error(), "multi-round-trip:")
}
