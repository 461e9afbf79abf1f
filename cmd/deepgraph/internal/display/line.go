package display

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"github.com/nyaosorg/go-readline-ny"
	"github.com/nyaosorg/go-readline-ny/keys"
)

// This file connects the line editor to the keyboard and the screen.

func init() { readline.EnableSurrogatePair(true) } // Otherwise an emoji is drawn as its number.

// A line is what one prompt reads.
type line struct {
	prompt string
	start  string // start is there as though it had been typed.

	// history is set for a message, which may have several lines.
	history *History
}

// errCtrlC is the [ErrQuit] that Ctrl-C gives.
var errCtrlC = fmt.Errorf("%w by Ctrl-C", ErrQuit)

// minRoom is the fewest columns to type in beside a prompt.
const minRoom = 12

// readLine returns what the person types. The terminal is raw only meanwhile.
func (p *Prompter) readLine(ctx context.Context, l line) (string, error) {
	s := p.screen
	if !s.canRedraw {
		return p.readPlainLine(ctx, l)
	}
	if s.room(l.prompt) < minRoom {
		s.print(s.hang(l.prompt, plain)...)
		l.prompt = "> "
	}
	text, err := p.edit(ctx, l)
	switch {
	case errors.Is(err, readline.CtrlC):
		err = errCtrlC
	case errors.Is(err, io.EOF):
		err = ErrQuit
	}
	// The editor shows one row, so it may have shown only a part.
	hidden := strings.ContainsAny(text, "\n\t") || columns(text) > s.room(l.prompt)-int(readline.ScrollMargin)
	if err != nil || !hidden {
		s.print(row{})
		return text, err
	}
	fmt.Fprint(s.out, "\r"+ansi.EraseLineRight)
	rows := s.block(strings.Repeat(" ", columns(l.prompt)), text)
	rows[0].margin = l.prompt
	s.print(rows...)
	return text, nil
}

// readPlainLine leaves the editing to a terminal that takes no escape sequences.
func (p *Prompter) readPlainLine(ctx context.Context, l line) (string, error) {
	if l.start != "" {
		p.screen.Block(gutter, l.start)
	}
	fmt.Fprint(p.screen.out, l.prompt)
	text, err := p.keys.until(ctx, "\n")
	if err != nil {
		p.screen.print(row{})
	}
	return strings.ToValidUTF8(text, "\uFFFD"), err
}

// edit leaves the cursor on the line.
func (p *Prompter) edit(ctx context.Context, l line) (string, error) {
	restore, err := p.makeRaw()
	if err != nil {
		return "", err
	}
	defer restore()
	fmt.Fprint(p.screen.out, ansi.SetModeBracketedPaste)
	defer fmt.Fprint(p.screen.out, ansi.ResetModeBracketedPaste)

	t := &tty{Prompter: p, ctx: ctx, multiline: l.history != nil}
	t.editor = &readline.Editor{
		Tty: t, Writer: p.screen.out, Default: editable(l.start), Cursor: len(l.start),
		PromptWriter:   func(w io.Writer) (int, error) { return io.WriteString(w, l.prompt) },
		LineFeedWriter: func(readline.Result, io.Writer) (int, error) { return 0, nil },
	}
	t.editor.BindKey(ansi.BracketedPasteStart, readline.AnonymousCommand(t.insertPasted))
	if t.multiline {
		t.editor.History = l.history
		t.editor.BindKey(keys.Escape+keys.Enter, readline.SelfInserter("\n"))
	}
	text, err := t.editor.ReadLine(ctx)
	return strings.ReplaceAll(text, tabStandIn, "\t"), err
}

// tabStandIn takes the place of a tab while a line is edited, since the editor's count of
// tab stops overflows in a long line.
const tabStandIn = "\x1f"

// editable returns text with no controls other than its newlines and the stand-ins of its tabs.
func editable(text string) string {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	text = escape(text, func(r rune) bool { return r == '\n' || r == '\t' || !unicode.IsControl(r) })
	return strings.ReplaceAll(text, "\t", tabStandIn)
}

// A tty gives an editor its keys.
type tty struct {
	*Prompter
	ctx       context.Context
	editor    *readline.Editor
	multiline bool

	// These are the latest paste, or why it was left out.
	pasted  string
	refused error
}

func (*tty) IsOpen() bool              { return true }
func (*tty) Open(func(int, int)) error { return nil }
func (*tty) Close() error              { return nil }

func (t *tty) Size() (cols, rows int, _ error) {
	cols, rows = t.screen.size()
	return max(cols, minRoom), rows, nil
}

// synonyms has the editor's name for each key that terminals send in several ways.
var synonyms = map[string]string{
	"\n":     keys.Enter, // It was typed before the terminal was raw.
	"\x1bOA": keys.Up, "\x1bOB": keys.Down, "\x1bOC": keys.Right, "\x1bOD": keys.Left,
	"\x1bOH": keys.Home, "\x1b[1~": keys.Home, "\x1b[7~": keys.Home,
	"\x1bOF": keys.End, "\x1b[4~": keys.End, "\x1b[8~": keys.End,
	"\x1b\x7f": keys.AltBackspace,
}

// severalLines matches plain text up to the end of its last line, if that is not its first.
var severalLines = regexp.MustCompile(`^[\PC\t\r\n]*[\r\n][\PC\t]+`)

// GetKey returns the next key that the editor knows. A whole paste is one key.
func (t *tty) GetKey() (string, error) {
	for {
		key, err := t.keys.key(t.ctx)
		if err != nil {
			return "", err
		}
		if key == ansi.BracketedPasteStart {
			t.pasted, t.refused = t.keys.until(t.ctx, ansi.BracketedPasteEnd)
			return key, nil
		}
		// Lines that arrive together were pasted, in a terminal that does not say so.
		if rest := severalLines.Find(t.keys.unread); t.multiline && rest != nil && editable(key) == key {
			t.pasted, t.refused = key+t.keys.take(len(rest)), nil
			return ansi.BracketedPasteStart, nil
		}
		if usual, ok := synonyms[key]; ok {
			key = usual
		}
		inserted, inserts := t.editor.LookupCommand(key).(readline.SelfInserter)
		if !inserts || editable(string(inserted)) == string(inserted) {
			return key, nil
		}
	}
}

func (t *tty) insertPasted(_ context.Context, b *readline.Buffer) readline.Result {
	if errors.Is(t.refused, errTooLong) {
		fmt.Fprintf(b.Out, "\r\n! %v\r\n", t.refused)
		b.RepaintAll()
	}
	b.InsertAndRepaint(editable(t.pasted))
	return readline.CONTINUE
}

// Message returns what the person next says to an agent, which may be empty. Ctrl-C starts
// it afresh, and the end of input is [ErrQuit].
func (p *Prompter) Message(ctx context.Context, history *History) (string, error) {
	for {
		text, err := p.readLine(ctx, line{prompt: "> ", start: p.held, history: history})
		p.held = ""
		switch {
		case errors.Is(err, errCtrlC):
			p.screen.Note("To leave, press Ctrl-D.")
		case errors.Is(err, errTooLong):
			p.screen.Block("! ", err.Error())
		default:
			return text, err
		}
	}
}

// HoldBack keeps what has been typed ahead from being sent. The next message starts with it.
func (p *Prompter) HoldBack(ctx context.Context) {
	typed, _ := p.drainKeys(ctx) // Ctrl-C drops the text, and the next prompt meets any other error.
	p.held = strings.TrimSpace(strings.ToValidUTF8(ansi.Strip(typed), "\uFFFD"))
}

// Note prints a remark of the program's own, which is already escaped.
func (s *Screen) Note(text string) { s.print(s.hang(text, dim)...) }
