package files

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
)

type writeArgs struct {
	FilePath string `json:"file_path"`
	Content  string `json:"content"`
}

type deleteArgs struct {
	FilePath string `json:"file_path"`
}

var errNoCall = errors.New("the file tools work only inside an agent that has their middleware")

// change runs fn with the path that a tool is to change, locked.
func (w *workspace) change(ctx context.Context, tool, given string, fn func(agent.ToolCall, place) error) (string, error) {
	call, ok := agent.CallFrom(ctx)
	if !ok {
		return "", errNoCall
	}
	verb := strings.TrimSuffix(tool, "_file")
	at, err := w.locate(ctx, tool, given)
	switch {
	case err != nil:
		return "", err
	case at.path == "/":
		return "", fmt.Errorf("cannot %s %q: name a file", verb, given)
	case reserved(at.path) && tool != toolDelete:
		return "", fmt.Errorf("cannot %s %s: %s and %s are only for reading, so use another path", verb, at.path, resultsDir, conflictsDir)
	}
	unlock, err := w.lock(ctx, at)
	if err != nil {
		return "", err
	}
	defer unlock()
	return at.path, failed(verb, at.path, fn(call, at))
}

func (w *workspace) write(ctx context.Context, args writeArgs) (string, error) {
	p, err := w.change(ctx, toolWrite, args.FilePath, func(call agent.ToolCall, at place) error {
		switch {
		case strings.HasSuffix(args.FilePath, "/"):
			return errors.New("name a file: directories are made as files need them")
		case len(args.Content) > maxFile:
			return tooLarge(maxFile)
		}
		h, err := w.history(ctx, call, at)
		if err != nil {
			return err
		}
		err = w.spare(ctx, h, at)
		if errors.Is(err, errUnseen) {
			mark(call.Task, at, change{})
			return fmt.Errorf("%w. Read it, then add your changes. What you wrote is kept at %s", err, setAside(call, at.real, Content(args.Content)))
		}
		if err != nil {
			return err
		}
		return w.save(ctx, h, at, []byte(args.Content), change{})
	})
	return fmt.Sprintf("Wrote %s.", p), err
}

func (w *workspace) edit(ctx context.Context, args editArgs) (string, error) {
	n := 0
	p, err := w.change(ctx, toolEdit, args.FilePath, func(call agent.ToolCall, at place) error {
		h, err := w.history(ctx, call, at)
		if err != nil {
			return err
		}
		file, err := readAll(ctx, w.backend, at.path, maxFile)
		if err != nil {
			return err
		}
		if h.wrote(file) {
			h.remember()
			mark(call.Task, at, change{})
			return nil
		}
		earlier, err := w.earlierEdits(ctx, call, at)
		if err != nil {
			return err
		}
		if file, n, err = args.apply(file, earlier); err != nil {
			return err
		}
		var c change
		if h.effect == nil && len(call.Earlier()) > 0 {
			c.Edit, c.Call = &args, call.Key()
		}
		return w.save(ctx, h, at, file, c)
	})
	if n > 1 {
		return fmt.Sprintf("Edited %s in %d places.", p, n), err
	}
	return fmt.Sprintf("Edited %s.", p), err
}

func (w *workspace) save(ctx context.Context, h *history, at place, file []byte, c change) error {
	if err := h.record(file); err != nil {
		return err
	}
	if err := w.backend.WriteFile(ctx, at.path, file); err != nil {
		return err
	}
	mark(h.call.Task, at, c)
	return nil
}

func (w *workspace) delete(ctx context.Context, args deleteArgs) (string, error) {
	p, err := w.change(ctx, toolDelete, args.FilePath, func(call agent.ToolCall, at place) error {
		if !w.inState(at.path) {
			err := w.walkDoomed(ctx, at, func(file place, e Entry) error {
				if e.Dir || e.Link {
					return nil
				}
				h, err := w.history(ctx, call, file)
				if err == nil {
					err = w.spare(ctx, h, file)
				}
				return err
			})
			if errors.Is(err, errUnseen) {
				mark(call.Task, at, change{})
				return fmt.Errorf("%w. Read that before you delete it", err)
			}
			if err != nil {
				return err
			}
		}
		if err := w.backend.RemoveAll(ctx, at.path); err != nil {
			return err
		}
		mark(call.Task, at, change{})
		return nil
	})
	return fmt.Sprintf("Deleted %s.", p), err
}

// guardOrder refuses a call that could overtake an earlier one in its reply. It
// cannot wait instead, since that one may be held for days.
func (w *workspace) guardOrder(ctx context.Context, call agent.ToolCall) (*agent.Review, error) {
	if operationOf(call.Name) != OpWrite || !w.offers(call.Name) || len(call.Earlier()) == 0 {
		return nil, nil
	}
	if _, at, ok := w.target(ctx, call.Name, call.Args); ok {
		_, err := w.earlierEdits(ctx, call, at)
		return nil, failed("change", at.path, err)
	}
	return nil, nil
}

// target reads the arguments of any tool that writes. If they are bad, that
// tool says so.
func (w *workspace) target(ctx context.Context, tool, rawArgs string) (args editArgs, at place, ok bool) {
	if json.Unmarshal([]byte(rawArgs), &args) != nil {
		return args, at, false
	}
	at, err := w.locate(ctx, tool, args.FilePath)
	return args, at, err == nil && at.path != "/"
}

// earlierEdits returns the edits to at that come before call in its reply. Any
// other two calls that touch one path are an error.
func (w *workspace) earlierEdits(ctx context.Context, call agent.ToolCall, at place) (edits []editArgs, err error) {
	for _, c := range call.Earlier() {
		if operationOf(c.Name) != OpWrite {
			continue
		}
		args, other, ok := w.target(ctx, c.Name, c.Args)
		if !ok || !overlap(w.identity(at), w.identity(other)) {
			continue
		}
		if c.Name != toolEdit || call.Name != toolEdit {
			return nil, fmt.Errorf("an earlier call in this reply (%s) changes %s, so this one changed nothing: make it again if it is still needed", c.Name, other.path)
		}
		edits = append(edits, args)
	}
	return edits, nil
}
