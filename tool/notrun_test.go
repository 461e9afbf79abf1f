package tool_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestNotRunSpeaksForOneTool(t *testing.T) {
	cause := &fs.PathError{Op: "dial", Err: fs.ErrNotExist}
	next := tool.New("inner", "", func(context.Context, struct{}) (string, error) {
		return "", fmt.Errorf("%w: %w", tool.ErrNotRun, cause)
	})
	for depth := range 3 {
		_, err := next.Run(t.Context(), "")
		if got := errors.Is(err, tool.ErrNotRun); got != (depth == 0) {
			t.Errorf("inside %d tools, it is ErrNotRun: %t", depth, got)
		}
		found, _ := errors.AsType[*fs.PathError](err)
		if !errors.Is(err, model.ErrUnavailable) || !errors.Is(err, fs.ErrNotExist) || found != cause {
			t.Errorf("inside %d tools, %v has lost a cause", depth, err)
		}
		inner := next
		next = tool.New("outer", "", func(ctx context.Context, _ struct{}) (tool.Result, error) { return inner.Run(ctx, "") })
	}
}
