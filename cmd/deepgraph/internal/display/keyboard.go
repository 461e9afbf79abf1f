package display

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/term"
)

// A keyboard reads only when it is asked to, but can give up waiting.
type keyboard struct {
	in io.Reader

	// reading gives the result of the read in progress, if there is one. It is
	// closed without a value at the end of input.
	reading chan []byte
}

// next returns what is typed next, or nothing if timeout fires first.
func (k *keyboard) next(ctx context.Context, timeout <-chan time.Time) ([]byte, error) {
	if k.reading == nil {
		k.reading = make(chan []byte, 1)
		go k.read(k.reading)
	}
	select {
	case typed, ok := <-k.reading:
		k.reading = nil
		if !ok {
			return nil, ErrQuit
		}
		return typed, nil
	case <-timeout:
		return nil, nil
	case <-ctx.Done():
		return nil, ErrQuit
	}
}

func (k *keyboard) read(result chan<- []byte) {
	defer close(result)
	b := make([]byte, 1024)
	n, _ := k.in.Read(b) // Any error is the end of input.
	if n > 0 {
		result <- b[:n]
	}
}

// drain discards input until there has been none for a moment, so that keys
// typed or held down before a question appears cannot answer it. It counts
// several short waits, since a stalled process could miss one long one.
func (k *keyboard) drain(ctx context.Context) error {
	const ctrlC = 3
	quiet := 0
	for quiet < 6 {
		typed, err := k.next(ctx, time.After(50*time.Millisecond))
		switch {
		case err != nil || slices.Contains(typed, ctrlC):
			return ErrQuit
		case typed != nil:
			quiet = 0
		default:
			quiet++
		}
	}
	return nil
}

// maxLine is the most characters that a [term.Terminal] takes.
const maxLine = 4096

// An editor reads lines from a raw terminal. It is the [io.ReadWriter] of its
// own [term.Terminal].
type editor struct {
	io.Writer
	ctx      context.Context
	keys     *keyboard
	terminal *term.Terminal
	typed    []byte // not yet given to the terminal
}

func newEditor(ctx context.Context, s *Screen, keys *keyboard) *editor {
	e := &editor{Writer: s.out, ctx: ctx, keys: keys}
	e.terminal = term.NewTerminal(e, "")
	_ = e.terminal.SetSize(s.size()) // It has nothing to redraw, so it cannot fail.
	return e
}

// readLine returns a line that starts as though start had been typed.
func (e *editor) readLine(prompt, start string) (string, error) {
	e.typed = append([]byte(start), e.typed...)
	e.terminal.SetPrompt(prompt)
	line, err := e.terminal.ReadLine()
	if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
		fmt.Fprint(e, "\r\n")
		return "", ErrQuit
	}
	return line, nil
}

func (e *editor) Read(b []byte) (n int, err error) {
	if len(e.typed) == 0 {
		e.typed, err = e.keys.next(e.ctx, nil)
	}
	n = copy(b, e.typed)
	e.typed = e.typed[n:]
	return n, err
}
