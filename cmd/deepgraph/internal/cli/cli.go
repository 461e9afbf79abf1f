// Package cli is the commands of deepgraph.
package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2 // This includes a bad agent file or decision. Nothing has changed.
	exitPaused = 3
)

const (
	defaultFile = "agent.yaml"
	defaultDB   = "deepgraph.db"
)

// Env is what the commands need of their process.
type Env struct {
	Args           []string // The first is the program's name.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Providers      map[string]agentfile.Provider
}

// An app is one run of the program: its streams, its common flags and what it has printed.
type app struct {
	Env
	out, log *display.Screen
	prompter *display.Prompter // prompter is nil without a terminal.

	// private lists the files, besides the database, that the agent must not reach.
	private []string

	file, db string
	server   string // server is --server, in the commands that have it.
	model    string // model is --model, or that of the run which is continued.
	json     bool

	started  bool // started is set once the command line has been accepted.
	replied  bool // replied is set once the one object of --json has been printed.
	prompted bool // prompted is set once a person has been asked for approvals.
	status   int  // status is the exit status, unless there is an error.
}

// A refusal is a mistake in what was asked for.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func refusef(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// asRefusal returns err, as a refusal if it is one of the thread service's.
func asRefusal(err error) error {
	if errors.Is(err, threads.ErrInvalid) || errors.Is(err, threads.ErrStale) {
		return refusal{err}
	}
	return err
}

// dashedText matches prose that would be read as a flag, such as a list.
var dashedText = regexp.MustCompile(`^-[^=]*\s`)

// Main runs a command line, and returns its exit status.
func Main(ctx context.Context, env Env) int {
	a := &app{Env: env, out: display.NewScreen(env.Stdout), log: display.NewScreen(env.Stderr)}
	a.prompter = display.NewPrompter(env.Stdin, a.log)
	var help bytes.Buffer
	root := a.commands()
	root.SetArgs(env.Args[1:])
	root.SetOut(&help)
	root.SetErr(maskedWriter{a})
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.started {
		a.json = wantsJSON(env.Args[1:])
		if cmd.Name() != "run" && slices.ContainsFunc(cmd.Flags().Args(), hasPassword) || cmd == root && slices.ContainsFunc(env.Args[1:], hasPassword) {
			err = errStrayURL
		}
		if cmd.Name() == "run" && slices.ContainsFunc(env.Args[1:], dashedText.MatchString) {
			err = errors.New(`a PROMPT that starts with a dash goes last, after "--"`)
		}
		err = refusef("%s\nSee %q.", strings.TrimSpace(err.Error()), cmd.CommandPath()+" --help")
	}
	if err == nil && help.Len() > 0 {
		if cmd.Name() == cobra.ShellCompRequestCmd {
			a.json = false // That was a flag of the line being completed.
		}
		err = a.replyText("text", a.hide(help.String()))
	}
	if err != nil {
		return a.fail(cmd, err)
	}
	return a.status
}

func (a *app) commands() *cobra.Command {
	root := &cobra.Command{
		Use:   "deepgraph",
		Short: "Run a durable agent from a file, and inspect its threads",
		Long: "Run a durable agent from a file, and inspect its threads.\n\n" +
			"Exit status: 0 done, 1 failed, 2 bad usage, agent file or decision, 3 paused.",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			if a.file == "" || a.db == "" {
				return errors.New("--file and --db cannot be empty")
			}
			err := cmp.Or(refuseStrayURL(cmd, args), a.checkServerFlag(cmd), cmd.ValidateFlagGroups())
			a.started = err == nil
			return err
		},
	}
	root.Flags().Bool("version", false, "print the version") // Cobra's own would take -v.
	flags := root.PersistentFlags()
	flags.StringVarP(&a.file, "file", "f", defaultFile, "the agent `file`")
	flags.StringVar(&a.db, "db", defaultDB, "the `database`: a file, or a postgres:// URL")
	flags.BoolVar(&a.json, "json", false, "print one JSON object, and never prompt")
	root.AddCommand(
		a.chatCommand(), a.runCommand(), a.withServerFlag(a.resumeCommand()), a.serveCommand(), a.mcpCommand(), a.workerCommand(),
		a.withServerFlag(a.threadsCommand()), a.withServerFlag(a.showCommand()), a.withServerFlag(a.historyCommand()),
		a.pruneCommand(), a.copyCommand(), a.withServerFlag(a.backupCommand()), a.repairCommand(),
		a.initCommand(), a.checkCommand(), a.graphCommand(), a.versionCommand(), completionCommand(),
	)
	return root
}

// wantsJSON looks for --json in a command line that could not be parsed.
func wantsJSON(args []string) (on bool) {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	for _, arg := range args {
		if value, ok := strings.CutPrefix(arg, "--json="); ok {
			on, _ = strconv.ParseBool(value)
		}
		on = on || arg == "--json"
	}
	return on
}

// one accepts a command's single argument.
func one(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch len(args) {
		case 0:
			return fmt.Errorf("%s needs a %s", cmd.Name(), name)
		case 1:
			return nil
		}
		return fmt.Errorf("%s takes one %s, not %d: put it in quotes if it has spaces", cmd.Name(), name, len(args))
	}
}

// noFile accepts no argument, for a command that people give the agent file.
func noFile(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no argument: name the agent file with -f", cmd.Name())
	}
	return nil
}

// fail reports a command's error, and returns the exit status for it.
func (a *app) fail(cmd *cobra.Command, err error) int {
	if a.json && !a.replied {
		if cmd.Name() == "run" || cmd.Name() == "resume" {
			_ = a.reply(newResult(threads.OutcomeOf(a.hide(threadOf(cmd)), nil, errors.New(a.hide(err.Error()))))) // A failure to print must not hide err.
		} else {
			_ = a.reply(map[string]string{"error": a.hide(err.Error())})
		}
	}
	if file, ok := errors.AsType[*agentfile.Error](err); ok {
		for _, p := range file.Problems {
			a.log.Printf("%s", display.Line(a.hide(p.String())))
		}
		return exitUsage
	}
	a.printError(err)
	if errors.As(err, new(refusal)) {
		return exitUsage
	}
	return exitFailed
}

func (a *app) printError(err error) {
	first, rest, _ := strings.Cut(a.hide(err.Error()), "\n")
	a.log.Printf("deepgraph: %s", display.Line(first))
	if rest != "" {
		a.log.Block("  ", rest)
	}
}

// reply prints the one object of --json.
func (a *app) reply(object any) error {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	if err := e.Encode(object); err != nil {
		return err
	}
	a.replied = true
	_, err := a.Stdout.Write(append(display.JSON(bytes.TrimSpace(b.Bytes())), '\n'))
	return err
}

// replyText prints text, which with --json goes under key.
func (a *app) replyText(key, text string) error {
	if a.json {
		return a.reply(map[string]string{key: text})
	}
	_, err := fmt.Fprintln(a.Stdout, strings.TrimSuffix(display.Prose(text), "\n"))
	return err
}

// commandFor returns the line that runs a command on a thread, with the flags
// that it needs to find the same files.
func (a *app) commandFor(command, thread, file string, flags ...string) string {
	flags = append(a.storeFlags(), flags...)
	if file != "" && file != defaultFile && a.server == "" {
		flags = append([]string{"-f", file}, flags...)
	}
	if strings.HasPrefix(thread, "-") {
		return display.Command(slices.Concat([]string{a.Args[0], command}, flags, []string{"--", thread})...)
	}
	return display.Command(append([]string{a.Args[0], command, thread}, flags...)...)
}

// list returns s such that it is never null in JSON.
func list[S ~[]E, E any](s S) S {
	if s == nil {
		return S{}
	}
	return s
}

func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
