package langchain

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A PausedError says that a graph which was called outside any task has paused, as for an
// approval. Its thread waits in the graph's checkpointer, for [graph.Resume].
type PausedError struct {
	// Snapshot has the thread's id, and what it waits for.
	Snapshot *graph.Snapshot
}

// Error is worded for a model too, since an executor may show it to one.
func (e *PausedError) Error() string {
	return fmt.Sprintf("the work is not done: thread %q is paused until a person answers it or its wait ends, "+
		"and calling again would start the work a second time", e.Snapshot.Thread)
}

// ask gives messages to g, and returns its report.
func ask(ctx context.Context, g *graph.Graph, messages ...model.Message) (string, error) {
	switch {
	case g == nil:
		return "", errors.New("the graph is nil")
	case !g.Declares(state.Messages):
		return "", fmt.Errorf("graph %q has no messages channel to take the input and report in: pass state.Messages to graph.New, or wrap it with compiled.SubAgent.Compile", g.Name())
	}
	task := graph.TaskFrom(ctx)
	if task == nil {
		return askAlone(ctx, g, messages)
	}
	return askAsChild(ctx, task, g, messages)
}

// askAlone runs g, on a new thread if it has a checkpointer.
func askAlone(ctx context.Context, g *graph.Graph, messages []model.Message) (string, error) {
	var opts graph.Options
	if g.Checkpointer() != nil {
		opts.Thread = id.New()
	}
	for i := range messages {
		messages[i].ID = id.New()
	}
	snap, err := g.Invoke(ctx, graph.With(state.Messages.Of(messages...)), opts)
	if err != nil {
		return "", err
	}
	if snap.Status == checkpoint.Paused {
		return "", &PausedError{Snapshot: snap}
	}
	var res compiled.Result
	for _, m := range state.Messages.Get(snap) {
		wasGiven := slices.ContainsFunc(messages, func(given model.Message) bool { return given.ID == m.ID })
		if !wasGiven {
			res.Messages = append(res.Messages, m)
		}
	}
	if g.Declares(compiled.Response) {
		res.Response = compiled.Response.Get(snap)
	}
	return reportOf(g, res)
}

// askAsChild runs g inside a task. The child is found again by its input, and not by the
// order of the calls, which may be parallel.
func askAsChild(ctx context.Context, task *graph.Task, g *graph.Graph, messages []model.Message) (string, error) {
	input, err := digest(messages)
	if err != nil {
		return "", err
	}
	var res compiled.Result
	err = task.Numbered(ctx, g.Name()+"-"+input, func(key string) (err error) {
		// The caller may have swallowed a pause, and be going on as if it had an answer.
		halted := task.Halted()
		if halted != nil && !task.HasChild(key) {
			return halted
		}
		req := compiled.Request{CallID: key, Key: key, Messages: messages, Formerly: formerKeys(g, key, input)}
		res, err = compiled.Graph(g).Delegate(ctx, req)
		return err
	})
	if err != nil {
		if task.Resumable(err) {
			task.Halt(err)
		}
		return "", err
	}
	return reportOf(g, res)
}

// formerKeys returns what the key of a call was while g had each of its former names.
func formerKeys(g *graph.Graph, key, input string) []string {
	var keys []string
	for _, name := range g.FormerNames() {
		keys = append(keys, strings.Replace(key, g.Name()+"-"+input, name+"-"+input, 1))
	}
	return keys
}

// reportOf returns the structured response, or else the last assistant text.
func reportOf(g *graph.Graph, res compiled.Result) (string, error) {
	if len(res.Response) > 0 && string(res.Response) != "null" {
		return string(res.Response), nil
	}
	for _, m := range slices.Backward(res.Messages) {
		if m.Role == model.RoleAssistant && m.Text() != "" {
			return m.Text(), nil
		}
	}
	return "", fmt.Errorf("graph %q finished with no report: have it add an assistant message, or set compiled.Response", g.Name())
}

// digest returns a short name for a conversation. It is part of stored keys.
func digest(messages []model.Message) (string, error) {
	data, err := json.Marshal(messages)
	if err != nil {
		return "", fmt.Errorf("the messages cannot be written as JSON: %w", err)
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12]), nil
}
