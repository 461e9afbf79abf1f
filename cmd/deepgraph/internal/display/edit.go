package display

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/shell"
)

// This file lets a person edit a call's arguments.

// A draft is the arguments as the person last left them. It lasts until they have decided,
// so that a mistake costs none of their work.
type draft struct{ text string }

// editArguments returns the draft once the person has changed it.
func (p *Prompter) editArguments(ctx context.Context, d *draft) (json.RawMessage, error) {
	edit := p.editInLine
	if editorName() != "" {
		edit = p.editInEditor
	}
	if err := edit(ctx, d); err != nil {
		return nil, err
	}
	var args json.RawMessage
	err := json.Unmarshal([]byte(d.text), &args)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := strings.Count(d.text[:max(syntax.Offset-1, 0)], "\n") + 1
		return nil, mistakef("the arguments are not valid JSON, in line %d: %v\n%s", line, err, editIsKept)
	}
	return args, err
}

const editIsKept = "Your edit is kept: choose edit to go on with it."

func (p *Prompter) editInLine(ctx context.Context, d *draft) error {
	start := d.text
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(start)) == nil {
		start = string(JSON(compact.Bytes()))
	}
	text, err := p.readLine(ctx, line{prompt: "Arguments: ", start: start})
	if err == nil && strings.TrimSpace(text) != "" {
		d.text = text
		return nil
	}
	return cmp.Or(err, errUnchanged)
}

var errUnchanged = mistakef("nothing was changed, so nothing was decided")

func editorName() string {
	return cmp.Or(strings.TrimSpace(os.Getenv("VISUAL")), strings.TrimSpace(os.Getenv("EDITOR")))
}

// editInEditor takes only a change that was saved. Leaving an editor must not run the call.
func (p *Prompter) editInEditor(ctx context.Context, d *draft) error {
	dir, err := os.MkdirTemp("", "deepgraph-")
	if err != nil {
		return mistakef("there is no place for the editor's file: %v", err)
	}
	defer func() { _ = os.RemoveAll(dir) }() // It is temporary.
	path := filepath.Join(dir, "arguments.json")
	before := indented(d.text)
	if err := os.WriteFile(path, []byte(before), 0o600); err != nil {
		return mistakef("the editor's file cannot be written: %v", err)
	}

	editorErr := p.runEditor(ctx, path)
	if ctx.Err() != nil {
		return ErrQuit
	}
	saved, err := os.ReadFile(path)
	after := strings.TrimPrefix(string(saved), "\uFEFF")
	changed := after != before && strings.TrimSpace(after) != ""
	if changed {
		d.text = after
	}
	switch {
	case editorErr != nil:
		return mistakef("the editor %q failed, so nothing was decided: %v", editorName(), editorErr)
	case err != nil:
		return mistakef("the editor's file cannot be read: %v", err)
	case !changed:
		return errUnchanged
	}
	return nil
}

// indented returns JSON with a member on each line and nothing invisible, and other text as it is.
func indented(text string) string {
	var compact, b bytes.Buffer
	if json.Compact(&compact, []byte(text)) != nil {
		return text
	}
	_ = json.Indent(&b, JSON(compact.Bytes()), "", "  ") // It is JSON.
	return b.String() + "\n"
}

// editorGrace is how long an editor has to end, once the command is told to.
const editorGrace = 2 * time.Second

// runEditor lends the terminal to the person's editor.
func (p *Prompter) runEditor(ctx context.Context, path string) error {
	words, err := editorCommand(editorName())
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, words[0], append(words[1:], path)...)
	cmd.Stdin = p.keys.in
	cmd.Stdout = p.screen.out // Standard output is for the answer, and may be no terminal.
	cmd.Stderr = p.screen.out
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = editorGrace

	p.editing.Store(true) // It lasts until the next prompt, since a Ctrl-C that ends the editor may reach us late.
	defer p.reset()       // An editor that dies leaves its own settings.
	return cmd.Run()
}

// editorCommand splits the variable as a shell would, unless all of it names a program.
func editorCommand(name string) ([]string, error) {
	if _, err := exec.LookPath(name); err == nil {
		return []string{name}, nil
	}
	words, err := shell.Fields(name, nil)
	if err == nil && len(words) == 0 {
		err = errors.New("it names no program")
	}
	return words, err
}

// Editing reports whether the person's editor has the terminal, and so Ctrl-C. P may be nil.
func (p *Prompter) Editing() bool { return p != nil && p.editing.Load() }
