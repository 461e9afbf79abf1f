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
	"time"

	"golang.org/x/term"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// Errors from [Prompter.Ask].
var (
	ErrLater = errors.New("the approval was left for later")
	ErrQuit  = errors.New("the prompt was closed")
)

// A Prompter asks a person for decisions.
type Prompter struct {
	screen *Screen
	keys   keyboard
	raw    func() (restore func(), err error)
}

// NewPrompter returns a prompter, or nil unless both in and s are terminals.
func NewPrompter(in io.Reader, s *Screen) *Prompter {
	f, ok := in.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) || s.size == nil {
		return nil
	}
	return &Prompter{s, keyboard{in: f}, func() (func(), error) {
		old, err := term.MakeRaw(int(f.Fd()))
		return func() { _ = term.Restore(int(f.Fd()), old) }, err // fails only if the terminal is gone
	}}
}

var choices = []struct {
	decision agent.Decision
	label    string
	words    []string
}{
	{agent.Approve, "[a]pprove", []string{"a", "approve", "y", "yes"}},
	{agent.Edit, "[e]dit", []string{"e", "edit"}},
	{agent.Reject, "[r]eject", []string{"r", "reject", "n", "no"}},
	{agent.Respond, "re[s]pond", []string{"s", "respond"}},
}

// Ask shows a request, and asks until it has a reply that check accepts.
func (p *Prompter) Ask(ctx context.Context, r Request, check func(threads.Reply) error) (threads.Reply, error) {
	s := p.screen
	rows := s.request(r)
	if _, height := s.size(); len(rows)+3 > height {
		rows = append(rows, s.hang(fmt.Sprintf("The request is %d lines long: scroll up to see it all.", len(rows)), yellow)...)
	}
	s.print(append([]row{{}}, rows...)...)
	for {
		answer, problem, err := p.question(ctx, r)
		if err != nil {
			return answer, err
		}
		if problem == nil {
			problem = check(answer)
		}
		if problem == nil {
			return answer, nil
		}
		s.Block("! ", problem.Error())
	}
}

// question asks once. A problem is a reply that is of no use.
func (p *Prompter) question(ctx context.Context, r Request) (answer threads.Reply, problem, err error) {
	restore, err := p.raw()
	if err != nil {
		return answer, nil, err
	}
	defer restore()
	if err := p.keys.settle(ctx); err != nil {
		return answer, nil, err
	}

	var labels []string
	words := map[string]agent.Decision{}
	for _, c := range choices {
		if slices.Contains(r.Decisions, c.decision) {
			labels = append(labels, c.label)
			for _, w := range c.words {
				words[w] = c.decision
			}
		}
	}
	ask := "Run " + Clip(Line(r.Tool), 64)
	if r.InDoubt {
		ask += " AGAIN"
	}
	e := p.editor(ctx)
	reply, err := e.read(ask+"? "+strings.Join(append(labels, "[l]ater"), " ")+": ", "")
	reply = strings.ToLower(strings.TrimSpace(reply))
	switch {
	case err != nil:
		return answer, nil, err
	case reply == "l" || reply == "later":
		return answer, nil, ErrLater
	}
	answer = threads.Reply{ID: r.ID, Decision: words[reply]}
	switch answer.Decision {
	case agent.Approve:
		return answer, nil, nil
	case agent.Reject:
		reply, err = e.read("Reason, if any: ", "")
		answer.Text = strings.TrimSpace(reply)
		return answer, nil, err
	case agent.Respond:
		answer.Text, err = e.read("Result for the model: ", "")
		return answer, nil, err
	case agent.Edit:
		var args bytes.Buffer
		_ = json.Compact(&args, r.Args) // if they are not JSON, there is nothing to start from
		start := string(JSON(args.Bytes()))
		if len(start) > maxLine/2 {
			return answer, errors.New("these arguments are too long to edit here: choose later, and resume with --edit"), nil
		}
		reply, err = e.read("Arguments: ", start)
		answer.Value = json.RawMessage(reply)
		return answer, nil, err
	}
	return answer, errors.New("type one of the letters in brackets, then Enter"), nil
}

// maxLine is the most characters that a [term.Terminal] takes.
const maxLine = 4096

// An editor reads lines from a raw terminal.
type editor struct {
	io.Writer
	ctx      context.Context
	keys     *keyboard
	terminal *term.Terminal
	ready    []byte
}

func (p *Prompter) editor(ctx context.Context) *editor {
	e := &editor{Writer: p.screen.out, ctx: ctx, keys: &p.keys}
	e.terminal = term.NewTerminal(e, "")
	_ = e.terminal.SetSize(p.screen.size()) // it has nothing to redraw
	return e
}

// read returns a line that starts as though start had been typed.
func (e *editor) read(prompt, start string) (string, error) {
	e.ready = append([]byte(start), e.ready...)
	e.terminal.SetPrompt(prompt)
	line, err := e.terminal.ReadLine()
	if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
		fmt.Fprint(e, "\r\n")
		return "", ErrQuit
	}
	return line, nil
}

func (e *editor) Read(b []byte) (n int, err error) {
	if len(e.ready) == 0 {
		e.ready, err = e.keys.next(e.ctx, nil)
	}
	n = copy(b, e.ready)
	e.ready = e.ready[n:]
	return n, err
}

// A keyboard reads only when it is asked to, but can give up waiting.
type keyboard struct {
	in      io.Reader
	reading chan []byte // of the read in progress, if any; closed at the end of input
}

// next returns what is typed next, or nothing if timeout fires first.
func (k *keyboard) next(ctx context.Context, timeout <-chan time.Time) ([]byte, error) {
	if k.reading == nil {
		k.reading = make(chan []byte, 1)
		go func(done chan<- []byte) {
			defer close(done)
			b := make([]byte, 1024)
			if n, _ := k.in.Read(b); n > 0 {
				done <- b[:n]
			}
		}(k.reading)
	}
	select {
	case typed, ok := <-k.reading:
		if k.reading = nil; ok {
			return typed, nil
		}
	case <-timeout:
		return nil, nil
	case <-ctx.Done():
	}
	return nil, ErrQuit
}

// settle discards input until there has been none for a moment, so that keys
// typed or held down before a question appears cannot answer it. It counts
// several short waits, since a stalled process could miss one long one.
func (k *keyboard) settle(ctx context.Context) error {
	const ctrlC = 3
	for quiet := 0; quiet < 6; quiet++ {
		switch typed, err := k.next(ctx, time.After(50*time.Millisecond)); {
		case err != nil || slices.Contains(typed, ctrlC):
			return ErrQuit
		case typed != nil:
			quiet = -1
		}
	}
	return nil
}
