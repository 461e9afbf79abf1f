package mcp

import (
	"context"
	"errors"
	"fmt"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// The two ways in which a session can begin, as protocol versions.
const (
	// byProbe starts with server/discover, which came with version 2026-07-28.
	byProbe = ""
	// byInitialize starts with the request that all older versions use.
	byInitialize = "2025-11-25"
)

// open starts a session and lists the server's tools.
func (c *conn) open(ctx context.Context) (*session, error) {
	if err := c.server.check(); err != nil {
		return nil, err
	}
	s, err := c.negotiate(ctx)
	if err != nil {
		return nil, err
	}
	c.watch(s)
	if err := s.listTools(ctx); err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}

// negotiate finds a way of beginning that the server takes.
//
// Many older programs exit or hang on the probe, and one that hangs cannot be
// told from one that is slow to start. So a program is probed only once it has
// refused to initialize. An HTTP server is probed first, though briefly,
// because the newer protocol has no session to lose.
func (c *conn) negotiate(ctx context.Context) (*session, error) {
	if c.server.URL != "" {
		brief, cancel := context.WithTimeout(ctx, grace)
		s, err := c.dial(brief, byProbe)
		cancel()
		if err == nil {
			return s, nil
		}
	}
	s, err := c.dial(ctx, byInitialize)
	if isAnswer(err) {
		return c.dial(ctx, byProbe)
	}
	return s, err
}

// dial starts the program or dials the URL, and begins a session in one way.
func (c *conn) dial(ctx context.Context, version string) (*session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := &session{}
	var transport sdk.Transport
	var err error
	if c.server.URL != "" {
		s.http, err = httpTransport(c.server)
		transport = s.http
	} else {
		s.process, err = start(c.server, c.secrets.inErrors)
		c.program.Store(s.process)
		transport = s.process
	}
	if err != nil {
		return nil, err
	}

	// With no capabilities, a server cannot ask for roots, sampling or elicitation.
	options := &sdk.ClientOptions{Capabilities: &sdk.ClientCapabilities{}}
	client := sdk.NewClient(&sdk.Implementation{Name: "deepgraph", Version: "0"}, options)
	s.ClientSession, err = client.Connect(ctx, transport, &sdk.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		return nil, fmt.Errorf("cannot connect: %w", s.process.explain(err))
	}
	return s, nil
}

// watch ends s when the server goes away or c is closed, and then frees it. The
// errors are dropped because the calls that they failed have reported them.
func (c *conn) watch(s *session) {
	s.life, s.end = context.WithCancel(c.life)
	c.sessions.Go(func() {
		_ = s.Wait()
		s.end()
	})
	c.sessions.Go(func() {
		<-s.life.Done()
		// The program stops first, because closing waits for writes to it.
		s.process.stop()
		if c.life.Err() != nil {
			// An HTTP server must first hear that the requests are cancelled.
			c.requests.Wait()
		}
		_ = s.Close()
	})
}

// check reports fields that do not go together.
func (s Server) check() error {
	switch {
	case (s.Command == "") == (s.URL == ""):
		return errors.New("set either a command or a URL")
	case s.Command != "" && len(s.Headers) > 0:
		return errors.New("headers go with a URL; a command takes env")
	case s.URL != "" && (len(s.Args) > 0 || len(s.Env) > 0):
		return errors.New("args and env go with a command; a URL takes headers")
	}
	return nil
}
