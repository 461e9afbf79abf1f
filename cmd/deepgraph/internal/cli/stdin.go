package cli

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// This file makes a prompt from an argument and from standard input.

const maxPrompt = 16 << 20

// pipeWait is how long a pipe may take to begin. One that a parent has merely left open never does.
const pipeWait = 3 * time.Second

// readPrompt returns the PROMPT, followed by any input that is piped or redirected.
// With "-" as the last argument, it reads standard input whatever that is.
func (a *app) readPrompt(args []string) (string, error) {
	var parts []string
	if args[0] != "-" {
		parts = append(parts, args[0])
	}
	in := a.Stdin
	if args[len(args)-1] != "-" {
		in = a.pipedInput()
	}
	piped, err := a.readInput(in)
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(piped) != "" {
		parts = append(parts, piped)
	}
	prompt := strings.Join(parts, "\n\n")
	switch {
	case strings.TrimSpace(prompt) == "":
		return "", refusef("the prompt is empty")
	case !utf8.ValidString(prompt):
		return "", refusef("the prompt is not UTF-8 text")
	}
	return prompt, nil
}

// pipedInput returns standard input if that is a file or a pipe which has begun, or else nil.
// It leaves a terminal alone, whose keys are for approvals.
func (a *app) pipedInput() io.Reader {
	f, ok := a.Stdin.(*os.File)
	if !ok {
		return a.Stdin
	}
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil
	case info.Mode().IsRegular():
		return f
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0:
		return nil
	}
	in := awaitInput(f, pipeWait)
	if in == nil {
		a.log.Printf(`Nothing came on standard input within %v, so it is left out. To wait for it, add "-" after the prompt; not to wait, redirect it from %s.`, pipeWait, os.DevNull)
	}
	return in
}

// readInput returns the text of a reader, which may be nil.
func (a *app) readInput(in io.Reader) (string, error) {
	if in == nil {
		return "", nil
	}
	slow := time.AfterFunc(pipeWait, func() { a.log.Printf("Reading the prompt from standard input, until that ends.") })
	defer slow.Stop()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxPrompt+1))
	if err != nil {
		return "", fmt.Errorf("reading the prompt: %w", err)
	}
	if len(data) > maxPrompt {
		return "", refusef("a prompt may be at most %d MiB", maxPrompt>>20)
	}
	return strings.TrimRight(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n"), nil
}
