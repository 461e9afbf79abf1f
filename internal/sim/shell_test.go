package sim

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
)

// A command is a payment that no gate holds. Its text is the payment's arguments.

type commandArgs struct {
	Command string `json:"command"`
}

// encodePayment returns the arguments with which a tool makes a payment.
func encodePayment(tool string, args payArgs) json.RawMessage {
	data := must(json.Marshal(args))
	if tool == shell.ExecuteTool {
		return must(json.Marshal(commandArgs{string(data)}))
	}
	return data
}

// decodePayment reverses that. It gives the zero value for anything else, which the checks then report.
func decodePayment(data json.RawMessage) payArgs {
	var wrapped commandArgs
	_ = json.Unmarshal(data, &wrapped)
	if wrapped.Command != "" {
		data = json.RawMessage(wrapped.Command)
	}
	var args payArgs
	_ = json.Unmarshal(data, &args)
	return args
}

func (p *process) shell(a *agentPlan) agent.Middleware {
	return shell.New(shell.Config{Sandbox: sandbox{p, a}, Timeout: 24 * time.Hour})
}

// A sandbox runs commands without any real process.
type sandbox struct {
	*process
	agent *agentPlan
}

func (s sandbox) Open(shell.Workspace) (shell.Runner, error) { return s, nil }

// Terms differ under the deploys that change the other tools.
func (s sandbox) Terms() shell.Terms {
	t := shell.Terms{Summary: "in a sandbox", Dirs: map[string]string{"/": "/", diskRoot: diskRoot}, Isolated: true}
	switch s.code.change {
	case renamedTools:
		t.Dirs["/"] = "/elsewhere"
	case changedSchemas:
		t.Summary = "in another sandbox"
	}
	return t
}

func (s sandbox) Run(ctx context.Context, c shell.Command) (int, error) {
	args := decodePayment(json.RawMessage(c.Text))
	receipt, err := s.pay(ctx, payment{work: args.Work, invoice: args.Work, amount: args.Amount})
	if err != nil {
		return 0, err
	}
	s.toolFinished(ctx, s.agent, receipt)
	_, err = io.WriteString(c.Output, receipt)
	return 0, err
}
