package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deepgraph-go/deepgraph/tool"
)

var (
	errClosed  = errors.New("the client is closed")
	errTimeout = errors.New("no answer within its timeout")
)

// A conn is the connection to one server. It opens a new session whenever the
// last one has ended.
type conn struct {
	name    string
	server  Server
	secrets redactor

	// life ends when the conn is closed. mu orders that with the start of
	// each request, so that close waits for every request that started.
	life   context.Context
	cancel context.CancelFunc
	mu     sync.Mutex

	// requests and sessions count the goroutines that close waits for.
	requests, sessions sync.WaitGroup

	// current holds the latest session, or nil. Whoever takes it out may
	// replace it. Unlike a mutex, it can be waited for with a deadline.
	current chan *session

	// program is the process that was started last, if any.
	program atomic.Pointer[process]
}

func newConn(name string, s Server) *conn {
	s.Args = slices.Clone(s.Args)
	s.Env = maps.Clone(s.Env)
	s.Headers = maps.Clone(s.Headers)
	s.Timeout = cmp.Or(s.Timeout, 5*time.Minute)
	c := &conn{name: name, server: s, secrets: newRedactor(s), current: make(chan *session, 1)}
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

// tools connects to the server and returns its tools.
func (c *conn) tools(ctx context.Context) ([]tool.Tool, error) {
	return request(ctx, c, func(ctx context.Context) ([]tool.Tool, error) {
		s, err := c.session(ctx)
		if err != nil {
			return nil, err
		}
		return c.adapt(s.tools), nil
	})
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

// request runs fn within the server's timeout. Its error names the server,
// holds no secret, and wraps nothing but errTimeout or the error of ctx. When it
// returns, the context of fn has ended.
func request[T any](ctx context.Context, c *conn, fn func(context.Context) (T, error)) (T, error) {
	bounded, cancel := context.WithTimeout(ctx, c.server.Timeout)
	defer cancel()
	stop := context.AfterFunc(c.life, cancel)
	defer stop()

	// A write to a program that has stopped reading ignores its context, so
	// fn has a goroutine of its own.
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	c.mu.Lock()
	if c.life.Err() == nil {
		c.requests.Go(func() {
			var o outcome
			defer func() {
				if p := recover(); p != nil { // The server's Transport is the user's code.
					o.err = fmt.Errorf("panic: %v", p)
				}
				done <- o
			}()
			o.value, o.err = fn(bounded)
		})
	}
	c.mu.Unlock()

	var o outcome
	select {
	case o = <-done:
		if o.err == nil {
			return o.value, nil
		}
	case <-bounded.Done():
	}
	switch {
	case ctx.Err() != nil:
		return o.value, fmt.Errorf("mcp server %q: %w", c.name, ctx.Err())
	case c.life.Err() != nil:
		o.err = errClosed
	case bounded.Err() != nil:
		return o.value, c.timedOut()
	}
	return o.value, fmt.Errorf("mcp server %q: %s", c.name, c.secrets.inErrors.Replace(o.err.Error()))
}

// timedOut returns the error of a request that has had no answer in time.
func (c *conn) timedOut() error {
	err := fmt.Errorf("mcp server %q: %w of %v", c.name, errTimeout, c.server.Timeout)
	p := c.program.Load()
	if p != nil {
		return p.withLog(err)
	}
	return err
}
