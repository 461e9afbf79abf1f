// Package mcpserver serves a graph as tools of a Model Context Protocol server, so that
// other agents can delegate to it.
//
// Each task is a thread whose runs go through a [queue.Queue], so it outlasts the call that
// started it, outages and restarts. No tool answers an approval or a question. People do
// that elsewhere, as on the page of package server.
package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

// Config says how a graph is served. Graph and Description are required.
type Config struct {
	// Graph is a key of [queue.Config.Graphs]. The graph must declare [state.Messages]. It
	// gets each task as a user message, and reports with its structured response or its
	// last message.
	Graph string

	// Name is that of the tool, and the start of the other tools' names. The default is Graph.
	Name string

	// Description tells the calling model what the graph is for.
	Description string

	// Caller names who makes a call. They own the threads that they start, those run as them,
	// and they reach no others. An error refuses the call. The default is the UserID of the
	// request's verified token. A caller with no name reaches only the threads that such
	// callers have started, and only by their ids, which cannot be guessed.
	Caller func(context.Context, *sdk.CallToolRequest) (string, error)

	// HowToAnswer returns a sentence that says where a person answers a thread, such as the
	// address of a page. The calling model reads it, so it must hold no credential.
	HowToAnswer func(thread string) string

	// Wait is how long a call waits before it says that the work goes on. The default is
	// 45 seconds, since many clients give up after a minute.
	Wait time.Duration
}

const defaultWait = 45 * time.Second

// The other tools' names end in these.
const (
	resultSuffix = "_result"
	cancelSuffix = "_cancel"
)

// validName leaves room for a suffix within the 64 characters that providers take.
var validName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,56}$`)

// Err returns what is wrong with the settings, whatever the queue. A program can call it
// before it makes its queue, which starts on unfinished runs.
func (c Config) Err() error {
	name := cmp.Or(c.Name, c.Graph)
	switch {
	case !validName.MatchString(name):
		return fmt.Errorf("the tool's name %.80q must have up to 57 letters, digits, _ and -, and start with a letter or _", name)
	case strings.TrimSpace(c.Description) == "":
		return errors.New("the tool needs a description: the calling model chooses it by that")
	case c.Wait < 0:
		return errors.New("the time to wait cannot be negative")
	}
	return nil
}

// Add gives server three tools for a graph of q: NAME starts a task or follows one up,
// NAME_result says how one stands, and NAME_cancel ends one.
func Add(server *sdk.Server, q *queue.Queue, c Config) error {
	if server == nil || q == nil {
		return errors.New("serving a graph needs an MCP server and a queue: see mcp.NewServer and queue.New")
	}
	if err := c.Err(); err != nil {
		return err
	}
	c.Name = cmp.Or(c.Name, c.Graph)
	c.Wait = cmp.Or(c.Wait, defaultWait)
	g := q.Graphs()[c.Graph]
	switch {
	case g == nil:
		return fmt.Errorf("the queue has no graph %q: set Graph to a key of its Graphs", c.Graph)
	case !g.Declares(state.Messages):
		return fmt.Errorf("graph %q has no messages channel to take the task and report in: pass state.Messages to graph.New, or wrap it with compiled.SubAgent.Compile", c.Graph)
	}

	s := &served{Config: c, service: threads.New(q), draining: q.Draining()}
	sdk.AddTool(server, &sdk.Tool{
		Name: c.Name,
		Description: c.Description + "\n\nIt knows only what you write in the task. If the status that comes back is working or waiting, " +
			"the task is not finished: do not send it again, but get its result with " + c.Name + resultSuffix + ".",
	}, handler(s, s.start))
	sdk.AddTool(server, &sdk.Tool{
		Name: c.Name + resultSuffix,
		Description: "Get the result of a task that was given to " + c.Name + ". It waits a while if the task is still working. " +
			"If a call of " + c.Name + " broke off, its task may have gone on: leave the thread out to list your latest tasks.",
		Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true},
	}, handler(s, s.result))
	sdk.AddTool(server, &sdk.Tool{
		Name:        c.Name + cancelSuffix,
		Description: "End a task that was given to " + c.Name + ", and withdraw what it has asked of people. What it has already done is not undone.",
		Annotations: &sdk.ToolAnnotations{IdempotentHint: true},
	}, handler(s, s.cancel))
	return nil
}

// A served graph has the state that its tools share.
type served struct {
	Config
	service  *threads.Service
	draining <-chan struct{}
}

// handler names the caller for a tool, and marks a failed task as an error result.
func handler[Args any](s *served, run func(ctx context.Context, caller string, args Args) (reply, error)) sdk.ToolHandlerFor[Args, reply] {
	return func(ctx context.Context, req *sdk.CallToolRequest, args Args) (*sdk.CallToolResult, reply, error) {
		caller, err := s.callerOf(ctx, req)
		if err != nil {
			return nil, reply{}, err
		}
		r, err := run(threads.WithPrincipal(ctx, principalOf(caller)), caller, args)
		return &sdk.CallToolResult{IsError: r.Status == failed}, r, err
	}
}

func (s *served) callerOf(ctx context.Context, req *sdk.CallToolRequest) (caller string, err error) {
	switch {
	case s.Caller != nil:
		caller, err = s.Caller(ctx, req)
	case req.Extra != nil && req.Extra.TokenInfo != nil:
		caller = req.Extra.TokenInfo.UserID
	}
	if err != nil {
		return "", err
	}
	return caller, principalOf(caller).Err()
}
