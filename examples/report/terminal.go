package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

func showModel(name string) {
	if name == "" {
		say(os.Stdout, "A scripted model plays the model's part; the tools and figures are real. Use -model provider:name for a real one.\n")
	} else {
		say(os.Stdout, "The model is %s.\n", name)
	}
}

// showEvent prints a line for each delegation, tool call and finding.
func showEvent(e graph.Event) {
	who := e.Labels[compiled.LabelAgent]
	switch e.Kind {
	case graph.EventProgress:
		say(os.Stdout, "  %s %s", who, visible(fmt.Sprint(e.Progress)))
	case graph.EventUpdate:
		for _, m := range state.Messages.Get(e.Update) {
			for _, call := range m.Calls() {
				var d deepagent.TaskArgs
				err := json.Unmarshal([]byte(call.Args), &d)
				if call.Name == deepagent.TaskTool && err == nil {
					say(os.Stdout, "%s → %s: %s", who, visible(d.SubAgent), visible(d.Description))
				} else {
					say(os.Stdout, "  %s calls %s", who, visible(call.Name))
				}
			}
		}
	}
}

func showApproval(a agent.Approval, out, choices string) error {
	var doc document
	if err := json.Unmarshal(a.Args, &doc); err != nil {
		return err
	}
	target := shortPath(out)
	if _, err := os.Lstat(out); err == nil {
		target += ", in place of the file that is there"
	}
	say(os.Stdout, "\nThe %s asks to publish this to %s:\n", a.Agent, target)
	for line := range strings.Lines(doc.markdown()) {
		say(os.Stdout, "%s", strings.TrimSpace("│ "+line))
	}
	if a.InDoubt {
		say(os.Stdout, "\nThis was approved before and cut short, so it may already be published.")
	}
	say(os.Stdout, "\nThe run is saved, and waits for you.\n\n%s", choices)
	return nil
}

// choices lists the commands that take an unfinished run further.
func (c command) choices(snap *graph.Snapshot) string {
	if snap != nil && len(agent.Approvals(snap)) > 0 {
		return fmt.Sprintf("  To publish:  %s\n  To decline:  %s", c.line("approve"), c.line("reject"))
	}
	return fmt.Sprintf("  To go on:    %s\n  To drop it:  %s", c.line("continue"), c.line("discard"))
}

// line returns the command line for an action on this run.
func (c command) line(action string) string {
	line := program()
	if c.db != defaultDB {
		line += " -db " + shellQuote(c.db)
	}
	if action != "" {
		line += " -" + action
	}
	return line
}

// program returns the words that start this program from the working folder.
func program() string {
	// The go command runs what it builds from a scratch folder, or from its cache.
	if !regexp.MustCompile(`/(b\d+/exe|[0-9a-f]{64}-d)/[^/]+$`).MatchString(filepath.ToSlash(os.Args[0])) {
		return shellQuote(os.Args[0])
	}
	if _, err := os.Stat("examples/report/main.go"); err == nil {
		return "go run ./examples/report"
	}
	return "go run github.com/deepgraph-go/deepgraph/examples/report"
}

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

func shellQuote(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// shortPath returns path as seen from the working folder, if it is inside it.
func shortPath(path string) string {
	if dir, err := os.Getwd(); err == nil {
		path = strings.TrimPrefix(path, dir+string(filepath.Separator))
	}
	return visible(path)
}

// say prints lines. All output goes through it, so none can steer the terminal.
func say(w io.Writer, format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprintln(w, visible(line))
	}
}

// visible spells out line breaks and other control characters, as in \x1b.
func visible(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
