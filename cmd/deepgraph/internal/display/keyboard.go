package display

import (
	"bytes"
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// A keyboard reads only when it is asked to, but can give up waiting.
type keyboard struct {
	in     io.Reader
	unread []byte // unread has arrived, and has yet to be taken as keys.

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
	b := make([]byte, 1<<16)
	n, _ := k.in.Read(b) // Any error is the end of input.
	if n > 0 {
		result <- b[:n]
	}
}

// drain takes input until there has been none for a moment, so that keys
// typed or held down before a question appears cannot answer it. It counts
// several short waits, since a stalled process could miss one long one.
func (k *keyboard) drain(ctx context.Context) (string, error) {
	const ctrlC = 3
	drained := k.unread
	k.unread = nil
	quiet := 0
	for quiet < 6 {
		typed, err := k.next(ctx, time.After(pause))
		switch {
		case err != nil || slices.Contains(typed, ctrlC):
			return "", ErrQuit
		case typed != nil:
			quiet = 0
			if len(drained) < maxLine {
				drained = append(drained, typed...)
			}
		default:
			quiet++
		}
	}
	return string(drained), nil
}

// pause is how long the rest of a key's sequence may take to arrive.
const pause = 50 * time.Millisecond

// escapeSequence matches what a key such as an arrow sends, or any key with Alt.
var escapeSequence = regexp.MustCompile(`^\x1b(\[[0-?]*[ -/]*[@-~]|O.|[^\[O])`)

// key returns the next character or escape sequence.
func (k *keyboard) key(ctx context.Context) (string, error) {
	for {
		size := len(escapeSequence.Find(k.unread))
		if utf8.FullRune(k.unread) && k.unread[0] != ansi.ESC {
			_, size = utf8.DecodeRune(k.unread)
		}
		if size > 0 {
			return k.take(size), nil
		}
		var timeout <-chan time.Time
		if len(k.unread) > 0 {
			timeout = time.After(pause)
		}
		typed, err := k.next(ctx, timeout)
		if err != nil {
			return "", err
		}
		if typed == nil {
			return k.take(len(k.unread)), nil // It is Escape itself, or was cut short.
		}
		k.unread = append(k.unread, typed...)
	}
}

func (k *keyboard) take(size int) string {
	taken := string(k.unread[:size])
	k.unread = k.unread[size:]
	return taken
}

// maxLine is the most bytes that one paste, or a line that is not edited here, may have.
const maxLine = 1 << 20

var errTooLong = errors.New("that is over 1 MiB, so it was left out: put it in a file")

// until returns what comes before the next end, and drops that too.
func (k *keyboard) until(ctx context.Context, end string) (string, error) {
	tooLong := false
	for {
		size := bytes.Index(k.unread, []byte(end))
		if size >= 0 {
			text := k.take(size)
			k.take(len(end))
			if tooLong || size > maxLine {
				return "", errTooLong
			}
			return text, nil
		}
		if len(k.unread) > maxLine+len(end) {
			tooLong = true
			k.take(maxLine)
		}
		typed, err := k.next(ctx, nil)
		if err != nil {
			return "", err
		}
		k.unread = append(k.unread, typed...)
	}
}
