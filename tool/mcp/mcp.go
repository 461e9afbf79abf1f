// Package mcp offers the tools of Model Context Protocol servers as ordinary
// [tool.Tool] values, which can be gated and given to subagents like any other.
//
// [Connect] starts or dials the servers and lists their tools. A server that
// has gone away is restarted or redialled. A call is sent again only if it
// provably did not run. If the server stays away, its error is [tool.ErrNotRun].
package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/tool"
)

// A Server says how to reach an MCP server. Set either Command or URL.
//
// Values in Env and Headers and the parts of URL after the host are taken for
// secrets: those of six bytes or more are removed from errors. Long ones that
// are named as credentials, such as GITHUB_TOKEN, are removed from results too.
type Server struct {
	// Command is a program that speaks MCP on its standard input and output.
	// It is run with Args, in Dir if that is set, and not through a shell.
	Command string
	Args    []string
	Dir     string

	// Env is added to the few variables that the program inherits, such as
	// PATH and HOME. It inherits no others, so it never sees your API keys.
	Env map[string]string

	// Stderr receives the program's log, which includes any lines on its
	// standard output that are not MCP. With or without it, the error for a
	// program that exits or does not answer quotes the last lines.
	Stderr io.Writer

	// URL is a streamable HTTP endpoint, and Headers go with each request to
	// it. A redirect to another host is refused.
	URL     string
	Headers map[string]string

	// Transport makes the HTTP requests, and is the place for OAuth or client
	// certificates. The default is [http.DefaultTransport].
	Transport http.RoundTripper

	// Prefix goes before the name of each of the server's tools.
	Prefix string

	// Filter, if it is set, picks the tools to take, by the server's own names for them.
	Filter func(name string) bool

	// Timeout bounds connecting, and each call. The default is five minutes.
	Timeout time.Duration
}

// A Client holds connections to servers. It is safe for concurrent use.
type Client struct {
	conns []*conn
	tools []tool.Tool
}

// Connect connects to the servers, whose keys name them in errors. If any
// fails, it closes the others and reports every failure. Two servers with a
// tool of the same name are an error: set [Server.Prefix] on one.
//
// ctx bounds only the connecting. The caller must call [Client.Close].
func Connect(ctx context.Context, servers map[string]Server) (*Client, error) {
	names := slices.Sorted(maps.Keys(servers))
	c := &Client{}
	lists := make([][]tool.Tool, len(names))
	errs := make([]error, len(names))
	var wg sync.WaitGroup
	for i, name := range names {
		conn := newConn(name, servers[name])
		c.conns = append(c.conns, conn)
		wg.Go(func() { lists[i], errs[i] = conn.tools(ctx) })
	}
	wg.Wait()

	// Renaming on a clash would let a new tool on one server move another's
	// from under its gate.
	owner := map[string]string{}
	for i, name := range names {
		for _, t := range lists[i] {
			if other, ok := owner[t.Name]; ok {
				errs = append(errs, fmt.Errorf("mcp servers %q and %q both have a tool %q: give one of them a prefix", other, name, t.Name))
				break
			}
			owner[t.Name] = name
		}
		c.tools = append(c.tools, lists[i]...)
	}
	if err := errors.Join(errs...); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Tools returns every tool, in order of server name. A tool is marked
// [tool.Tool.NotRepeatable] unless its server calls it read-only or idempotent.
func (c *Client) Tools() []tool.Tool { return slices.Clone(c.tools) }

// Select returns the named tools. An unknown name is an error that lists the
// known ones.
func (c *Client) Select(names ...string) ([]tool.Tool, error) {
	known := make([]string, len(c.tools))
	for i, t := range c.tools {
		known[i] = t.Name
	}
	// The result is never nil, which would tell a subagent to inherit.
	tools := make([]tool.Tool, 0, len(names))
	var unknown []string
	for _, name := range names {
		i := slices.Index(known, name)
		if i >= 0 {
			tools = append(tools, c.tools[i])
		} else {
			unknown = append(unknown, name)
		}
	}
	if unknown != nil {
		return nil, fmt.Errorf("no mcp server has the tools %q; they have %q", unknown, known)
	}
	return tools, nil
}

// Close fails the calls in progress, ends the sessions, and waits for the
// programs to exit. A program that outstays the end of its input is
// terminated, and then killed. Close may be called more than once.
func (c *Client) Close() {
	var wg sync.WaitGroup
	for _, conn := range c.conns {
		wg.Go(conn.close)
	}
	wg.Wait()
}
