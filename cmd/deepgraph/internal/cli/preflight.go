package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A strandedView is a thread that the file's agent could not go on with.
type strandedView struct {
	Thread string `json:"thread"`
	Reason string `json:"reason"`
}

// preflight tries the file's agent on the unfinished threads of --db. The result is nil
// only with an error.
func (a *app) preflight(ctx context.Context, opened *agentfile.Agent) ([]strandedView, error) {
	if opened.Partial {
		cause := errors.Join(opened.ServerErr, missingError(opened))
		return nil, fmt.Errorf("the threads were not checked, since that needs the tools of every MCP server: %w", cause)
	}
	s, err := a.openStore(toRead)
	if err != nil {
		return nil, err
	}
	defer s.close()
	g, err := opened.Graph(s.Saver)
	if err != nil {
		return nil, err
	}
	stranded, err := queue.Preflight(ctx, map[string]*graph.Graph{servedName: g})
	if err != nil {
		return nil, err
	}

	views := []strandedView{}
	for _, t := range stranded {
		reason := strings.TrimPrefix(t.Err.Error(), fmt.Sprintf("thread %q: ", t.Thread))
		views = append(views, strandedView{Thread: t.Thread, Reason: reason})
	}
	return views, nil
}

// missingError returns what the environment lacks, or nil.
func missingError(opened *agentfile.Agent) error {
	var errs []error
	for _, line := range missing(opened) {
		errs = append(errs, errors.New(line))
	}
	return errors.Join(errs...)
}

// printStranded prints the result of a preflight, if one was made.
func (a *app) printStranded(stranded []strandedView) {
	if stranded == nil {
		return
	}
	db := display.Line(withoutPassword(a.db))
	if len(stranded) == 0 {
		a.out.Printf("\nEvery unfinished thread in %s can go on.", db)
		return
	}
	a.out.Printf("\nThis work in %s could not go on:", db)
	for _, t := range stranded {
		line := t.Reason
		if t.Thread != "" {
			line = t.Thread + ": " + line
		}
		a.out.Printf("  %s", display.Line(line))
	}
}
