package display

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// Errors from [Prompter.Ask] and [Prompter.Answer].
var (
	ErrLater = errors.New("the request was left for later")
	ErrQuit  = errors.New("the prompt was closed")
)

// After these errors the question is asked again.
var (
	errNoChoice = errors.New("type one of the letters in brackets, then Enter")
	errTooLong  = errors.New("these arguments are too long to edit here: choose later, and resume with --edit")
)

// A Prompter asks a person for decisions and answers.
type Prompter struct {
	screen  *Screen
	keys    keyboard
	makeRaw func() (restore func(), err error)
}

// NewPrompter returns a prompter, or nil unless both in and s are terminals.
func NewPrompter(in io.Reader, s *Screen) *Prompter {
	f, ok := in.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) || s.size == nil {
		return nil
	}
	makeRaw := func() (func(), error) {
		old, err := term.MakeRaw(int(f.Fd()))
		restore := func() { _ = term.Restore(int(f.Fd()), old) } // This fails only if the terminal is gone.
		return restore, err
	}
	return &Prompter{screen: s, keys: keyboard{in: f}, makeRaw: makeRaw}
}

// A choice is a decision as the prompt offers it, with the words that pick it.
type choice struct {
	decision agent.Decision
	label    string
	words    []string
}

var choices = []choice{
	{agent.Approve, "[a]pprove", []string{"a", "approve", "y", "yes"}},
	{agent.Edit, "[e]dit", []string{"e", "edit"}},
	{agent.Reject, "[r]eject", []string{"r", "reject", "n", "no"}},
	{agent.Respond, "re[s]pond", []string{"s", "respond"}},
}

// Ask shows a request, and asks until it has a reply that check accepts.
func (p *Prompter) Ask(ctx context.Context, r Request, check func(threads.Reply) error) (threads.Reply, error) {
	return p.converse(ctx, p.screen.request(r), check, func(e *editor) (threads.Reply, error) { return readReply(e, r) })
}

// A reader gets one reply from the person.
type reader func(*editor) (threads.Reply, error)

// converse shows rows, and reads replies until check accepts one.
func (p *Prompter) converse(ctx context.Context, rows []row, check func(threads.Reply) error, read reader) (threads.Reply, error) {
	s := p.screen
	_, height := s.size()
	if len(rows)+3 > height {
		rows = append(rows, s.hang(fmt.Sprintf("The request is %d lines long: scroll up to see it all.", len(rows)), yellow)...)
	}
	s.print(append([]row{{}}, rows...)...)
	for {
		reply, err := p.askOnce(ctx, read)
		if errors.Is(err, errNoChoice) || errors.Is(err, errNoAnswer) || errors.Is(err, errTooLong) {
			s.Block("! ", err.Error())
			continue
		}
		if err != nil {
			return reply, err
		}
		problem := check(reply)
		if problem == nil {
			return reply, nil
		}
		s.Block("! ", problem.Error())
	}
}

// askOnce reads a reply from keys that are typed from now on.
func (p *Prompter) askOnce(ctx context.Context, read reader) (threads.Reply, error) {
	restore, err := p.makeRaw()
	if err != nil {
		return threads.Reply{}, err
	}
	defer restore()
	if err := p.keys.drain(ctx); err != nil {
		return threads.Reply{}, err
	}
	return read(newEditor(ctx, p.screen, &p.keys))
}

// readReply reads a decision, and whatever goes with it.
func readReply(e *editor, r Request) (reply threads.Reply, err error) {
	reply.ID = r.ID
	reply.Decision, err = readDecision(e, r)
	switch reply.Decision {
	case agent.Reject:
		reply.Text, err = e.readLine("Reason, if any: ", "")
		reply.Text = strings.TrimSpace(reply.Text)
	case agent.Respond:
		reply.Text, err = e.readLine("Result for the model: ", "")
	case agent.Edit:
		reply.Value, err = readArguments(e, r.Args)
	}
	return reply, err
}

// readDecision offers the decisions that r allows, and returns the one chosen.
func readDecision(e *editor, r Request) (agent.Decision, error) {
	offered := slices.DeleteFunc(slices.Clone(choices), func(c choice) bool { return !slices.Contains(r.Decisions, c.decision) })
	prompt := "Run " + Clip(Line(r.Tool), 64)
	if r.InDoubt {
		prompt += " AGAIN"
	}
	prompt += "?"
	for _, c := range offered {
		prompt += " " + c.label
	}
	line, err := e.readLine(prompt+" [l]ater: ", "")
	if err != nil {
		return "", err
	}

	word := strings.ToLower(strings.TrimSpace(line))
	if word == "l" || word == "later" {
		return "", ErrLater
	}
	for _, c := range offered {
		if slices.Contains(c.words, word) {
			return c.decision, nil
		}
	}
	return "", errNoChoice
}

// readArguments lets the person edit a call's arguments on one line.
func readArguments(e *editor, args json.RawMessage) (json.RawMessage, error) {
	var compact bytes.Buffer
	_ = json.Compact(&compact, args) // If they are not JSON, there is nothing to start from.
	start := string(JSON(compact.Bytes()))
	if len(start) > maxLine/2 {
		return nil, errTooLong
	}
	line, err := e.readLine("Arguments: ", start)
	return json.RawMessage(line), err
}
