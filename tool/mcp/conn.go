package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deepgraph-go/deepgraph/tool"
)

var errClosed = errors.New("the client is closed")

// A conn is the connection to one server, across the sessions it takes.
type conn struct {
	name    string
	server  Server
	secrets *strings.Replacer

	life   context.Context // ends on close
	cancel context.CancelFunc
	mu     sync.Mutex // orders the start of a request with the end of life

	requests, sessions sync.WaitGroup

	// current holds the latest session, or nil. Whoever takes it out may
	// replace it; unlike a mutex, it can be waited for with a deadline.
	current chan *session
}

// A session lasts until the server goes away.
type session struct {
	*sdk.ClientSession
	process *process // nil over HTTP
	listed  []*sdk.Tool
	life    context.Context
	end     context.CancelFunc
}

func newConn(name string, s Server) *conn {
	s.Args, s.Env, s.Headers = slices.Clone(s.Args), maps.Clone(s.Env), maps.Clone(s.Headers)
	s.Timeout = cmp.Or(s.Timeout, 5*time.Minute)
	c := &conn{name: name, server: s, secrets: secrets(s), current: make(chan *session, 1)}
	c.life, c.cancel = context.WithCancel(context.Background())
	c.current <- nil
	return c
}

func (c *conn) close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.requests.Wait()
	c.sessions.Wait()
}

func (c *conn) tools(ctx context.Context) ([]tool.Tool, error) {
	return do(ctx, c, func(_ context.Context, s *session) ([]tool.Tool, error) { return c.adapt(s.listed), nil })
}

// list reads the server's tools, through all their pages. Every session needs
// to: it is how the SDK learns which arguments to repeat as HTTP headers.
func (s *session) list(ctx context.Context) error {
	if caps := s.InitializeResult().Capabilities; caps == nil || caps.Tools == nil {
		return nil
	}
	seen := map[string]bool{}
	for t, err := range s.Tools(ctx, nil) {
		if err != nil {
			return s.process.explain(err)
		}
		if seen[t.Name] { // which also ends a list whose pages go round in a circle
			return fmt.Errorf("it lists the tool %q twice", t.Name)
		}
		seen[t.Name] = true
		s.listed = append(s.listed, t)
	}
	return nil
}

func (c *conn) call(ctx context.Context, name string, args json.RawMessage) (tool.Result, error) {
	return do(ctx, c, func(ctx context.Context, s *session) (tool.Result, error) {
		ctx, noticeSent := watchCancelNotice(ctx)
		res, err := s.CallTool(ctx, &sdk.CallToolParams{Name: name, Arguments: args})
		if err == nil {
			return result(res, c.secrets), nil
		}
		if ctx.Err() == nil {
			return tool.Result{}, s.failure(err)
		}
		if s.process == nil {
			select {
			case <-noticeSent:
			case <-time.After(grace):
			}
		}
		return tool.Result{}, err
	})
}

// codeRejected is on an error that the SDK makes up for an HTTP status such as
// 504. That may be a gateway's, with the server still at work behind it.
const codeRejected = -32005

// failure explains why a call failed, and ends the session if it is lost.
func (s *session) failure(err error) error {
	const lost = "the connection failed, and the call may or may not have taken effect: %w"
	if e, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf(lost, e) // an HTTP session outlives its connections
	}
	e, answered := errors.AsType[*jsonrpc.Error](err)
	switch {
	case answered && e.Code == codeRejected:
		return fmt.Errorf(lost, err)
	case answered, strings.HasPrefix(err.Error(), "multi-round-trip:"): // it kept asking to be called again
		return err
	}
	s.end()
	return fmt.Errorf(lost, s.process.explain(err))
}

// do runs fn on a live session, within the server's timeout. Its error names
// the server, holds no secret, and wraps nothing but ctx's own.
func do[T any](ctx context.Context, c *conn, fn func(context.Context, *session) (T, error)) (T, error) {
	bounded, cancel := context.WithTimeout(ctx, c.server.Timeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()

	// A write to a program that has stopped reading ignores its context, so
	// the work has a goroutine of its own.
	type outcome struct {
		v   T
		err error
	}
	done := make(chan outcome, 1)
	c.mu.Lock()
	if c.life.Err() == nil {
		c.requests.Go(func() {
			var o outcome
			var s *session
			if s, o.err = c.session(bounded); o.err == nil {
				o.v, o.err = fn(bounded, s)
			}
			done <- o
		})
	}
	c.mu.Unlock()

	var o outcome
	select {
	case o = <-done:
		if o.err == nil {
			return o.v, nil
		}
	case <-bounded.Done():
	}
	switch {
	case ctx.Err() != nil:
		return o.v, fmt.Errorf("mcp server %q: %w", c.name, ctx.Err())
	case c.life.Err() != nil:
		o.err = errClosed
	case bounded.Err() != nil:
		o.err = fmt.Errorf("no answer within its timeout of %v; the request may still take effect", c.server.Timeout)
	}
	return o.v, fmt.Errorf("mcp server %q: %s", c.name, c.secrets.Replace(o.err.Error()))
}

// session returns the current session, or opens one if that has ended.
func (c *conn) session(ctx context.Context) (s *session, err error) {
	select {
	case s = <-c.current:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s == nil || s.life.Err() != nil {
		s, err = c.open(ctx)
	}
	c.current <- s
	return s, err
}

func (c *conn) open(ctx context.Context) (*session, error) {
	s := &session{}
	var transport sdk.Transport
	var err error
	switch srv := c.server; {
	case (srv.Command == "") == (srv.URL == ""):
		err = errors.New("set either a command or a URL")
	case srv.Command != "" && len(srv.Headers) > 0:
		err = errors.New("headers go with a URL; a command takes env")
	case srv.URL != "" && (len(srv.Args) > 0 || len(srv.Env) > 0):
		err = errors.New("args and env go with a command; a URL takes headers")
	case srv.URL != "":
		transport, err = httpTransport(srv)
	default:
		s.process, err = start(srv, c.secrets)
		transport = s.process
	}
	if err != nil {
		return nil, err
	}

	// No roots, sampling or elicitation: a server may ask nothing of us.
	client := sdk.NewClient(&sdk.Implementation{Name: "deepgraph", Version: "0"}, &sdk.ClientOptions{Capabilities: &sdk.ClientCapabilities{}})
	if s.ClientSession, err = client.Connect(ctx, transport, nil); err != nil {
		return nil, fmt.Errorf("cannot connect: %w", s.process.explain(err))
	}

	// How a session ended has been told to the calls it failed.
	s.life, s.end = context.WithCancel(c.life)
	c.sessions.Go(func() {
		_ = s.Wait()
		s.end()
	})
	c.sessions.Go(func() {
		<-s.life.Done()
		s.process.stop() // first, since the rest waits for writes to it
		if c.life.Err() != nil {
			c.requests.Wait() // for the server to hear that they are cancelled
		}
		_ = s.Close()
	})
	if err := s.list(ctx); err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}
