package deepagent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

// report returns what the parent's model is told of a subagent that has finished.
func report(name string, res compiled.Result) tool.Result {
	if len(res.Response) > 0 {
		if !json.Valid(res.Response) {
			return tool.Errorf("Subagent %q gave a structured response that is not valid JSON.", name)
		}
		structured := tool.Text(string(res.Response))
		structured.Structured = true
		return structured
	}
	return tool.Text(cmp.Or(lastText(res.Messages), fmt.Sprintf("Subagent %q finished without writing a report.", name)))
}

// failure returns the error of a subagent that has not finished. One that fell
// silent may have written its findings just before, so those go with the error.
func failure(name string, res compiled.Result, err error) error {
	err = fmt.Errorf("subagent %q failed: %w", name, err)
	if !errors.Is(err, model.ErrEmptyReply) {
		return err
	}
	text := lastText(res.Messages)
	if text == "" {
		return fmt.Errorf("%w\n\nIt wrote no text at all", err)
	}
	return fmt.Errorf("%w\n\nThis is the last text that it wrote. It is not a final report:\n%s", err, text)
}

// lastText returns that of the last assistant message that has any.
func lastText(messages []model.Message) string {
	for _, m := range slices.Backward(messages) {
		if m.Role == model.RoleAssistant && strings.TrimSpace(m.Text()) != "" {
			return m.Text()
		}
	}
	return ""
}
