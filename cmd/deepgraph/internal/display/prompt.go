package display

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/term"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// Errors from [Prompter.Ask] and [Prompter.Answer].
var (
	ErrLater = errors.New("the request was left for later")
	ErrQuit  = errors.New("the prompt was closed")
)

// A mistake is an error after which the question is asked again.
type mistake struct{ error }

func mistakef(format string, args ...any) error { return mistake{fmt.Errorf(format, args...)} }

var errNoChoice = mistakef("type one of the letters in brackets, then Enter")

// A Prompter asks a person for messages, decisions and answers. A terminal must have only one.
type Prompter struct {
	screen   *Screen
	keys     keyboard
	makeRaw  func() (restore func(), err error)
	reset    func() // reset gives the terminal the settings that it had at first.
	stopEcho func()
	editing  atomic.Bool
	held     string // held is what the next message starts with.
}

// NewPrompter returns a prompter, or nil unless both in and s are terminals.
func NewPrompter(in io.Reader, s *Screen) *Prompter {
	f, ok := in.(*os.File)
	if !ok || s.size == nil {
		return nil
	}
	fd := int(f.Fd())
	first, err := term.GetState(fd)
	if err != nil {
		return nil
	}
	reset := func() { _ = term.Restore(fd, first) } // This fails only if the terminal is gone.
	makeRaw := func() (func(), error) {
		_, err := term.MakeRaw(fd)
		return reset, err
	}
	return &Prompter{screen: s, keys: keyboard{in: f}, makeRaw: makeRaw, reset: reset, stopEcho: func() { stopEcho(fd) }}
}

// Mute keeps what is typed off the screen until unmute is called, since an echoed Enter
// would move the cursor into the live rows. The keys wait for the next prompt.
func (p *Prompter) Mute() (unmute func()) {
	if p.screen.canRedraw {
		p.stopEcho()
	}
	return p.reset
}

// A choice is a decision as the prompt offers it, with the words that pick it.
type choice struct {
	decision agent.Decision
	always   bool
	label    string
	words    []string
}

var choices = []choice{
	{agent.Approve, false, "[a]pprove", []string{"a", "approve", "y", "yes"}},
	{agent.Approve, true, "al[w]ays", []string{"w", "always"}},
	{agent.Edit, false, "[e]dit", []string{"e", "edit"}},
	{agent.Reject, false, "[r]eject", []string{"r", "reject", "n", "no"}},
	{agent.Respond, false, "re[s]pond", []string{"s", "respond"}},
}

// Ask shows a request, and asks until it has a reply that check accepts.
func (p *Prompter) Ask(ctx context.Context, r Request, check func(threads.Reply) error) (threads.Reply, error) {
	d := &draft{text: string(r.Args)}
	checkEdit := func(reply threads.Reply) error {
		err := check(reply)
		if err != nil && reply.Decision == agent.Edit {
			return fmt.Errorf("%w\n%s", err, editIsKept)
		}
		return err
	}
	return p.converse(ctx, p.screen.request(r), checkEdit, func() (threads.Reply, error) { return p.readReply(ctx, r, d) })
}

// A reader gets one reply from the person.
type reader func() (threads.Reply, error)

// converse shows rows, and reads replies until check accepts one.
func (p *Prompter) converse(ctx context.Context, rows []row, check func(threads.Reply) error, read reader) (threads.Reply, error) {
	s := p.screen
	_, height := s.size()
	if len(rows)+3 > height {
		rows = append(rows, s.hang(fmt.Sprintf("The request is %d lines long: scroll up to see it all.", len(rows)), yellow)...)
	}
	s.print(append([]row{{}}, rows...)...)
	defer p.editing.Store(false)
	for {
		if _, err := p.drainKeys(ctx); err != nil {
			return threads.Reply{}, err
		}
		p.editing.Store(false)
		reply, err := read()
		if errors.As(err, new(mistake)) || errors.Is(err, errTooLong) {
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

// drainKeys returns what has been typed, and leaves only the keys that are typed from now on.
func (p *Prompter) drainKeys(ctx context.Context) (string, error) {
	restore, err := p.makeRaw()
	if err != nil {
		return "", err
	}
	defer restore()
	return p.keys.drain(ctx)
}

// readReply reads a decision, and whatever goes with it.
func (p *Prompter) readReply(ctx context.Context, r Request, d *draft) (threads.Reply, error) {
	chosen, err := p.readChoice(ctx, r)
	reply := threads.Reply{ID: r.ID, Decision: chosen.decision, Always: chosen.always}
	if reply.Decision == agent.Approve && d.text != string(r.Args) {
		if err := p.confirm(ctx, "Run it as the model wrote it, without your edit?"); err != nil {
			return reply, err
		}
	}
	switch {
	case reply.Always:
		// The choice reaches beyond the request, so the person is told how far.
		p.screen.Always(r.Approval)
		err = p.confirm(ctx, "Always allow that?")
	case reply.Decision == agent.Reject:
		reply.Text, err = p.readLine(ctx, line{prompt: "Reason, if any: "})
		reply.Text = strings.TrimSpace(reply.Text)
	case reply.Decision == agent.Respond:
		reply.Text, err = p.readLine(ctx, line{prompt: "Result for the model: "})
	case reply.Decision == agent.Edit:
		reply.Value, err = p.editArguments(ctx, d)
	}
	return reply, err
}

// readChoice offers the decisions that r allows, and returns the one chosen.
func (p *Prompter) readChoice(ctx context.Context, r Request) (choice, error) {
	offered := slices.DeleteFunc(slices.Clone(choices), func(c choice) bool {
		return !slices.Contains(r.Decisions, c.decision) || c.always && r.Scope == ""
	})
	prompt := "Run " + Clip(Line(r.Tool), 64)
	if r.InDoubt {
		prompt += " AGAIN"
	}
	prompt += "?"
	for _, c := range offered {
		prompt += " " + c.label
	}
	typed, err := p.readLine(ctx, line{prompt: prompt + " [l]ater: "})
	if err != nil {
		return choice{}, err
	}

	word := strings.ToLower(strings.TrimSpace(typed))
	if word == "l" || word == "later" {
		return choice{}, ErrLater
	}
	for _, c := range offered {
		if slices.Contains(c.words, word) {
			return c, nil
		}
	}
	return choice{}, errNoChoice
}

// confirm returns a mistake unless the person says yes.
func (p *Prompter) confirm(ctx context.Context, question string) error {
	typed, err := p.readLine(ctx, line{prompt: question + " [y]es [n]o: "})
	word := strings.ToLower(strings.TrimSpace(typed))
	if err == nil && word != "y" && word != "yes" {
		return mistakef("nothing was decided")
	}
	return err
}

// Always prints what [agent.Approval.AllowAlways] allows.
func (s *Screen) Always(a agent.Approval) {
	covers := "every call, whatever its arguments"
	if a.Covers != "" {
		covers = Line(a.Covers)
	}
	s.print(s.hang(fmt.Sprintf("From now on in this thread, %s may call %s without asking. That allows %s.", asker(a.Chain, a.Agent), Line(a.Tool), covers), yellow)...)
}
