package cli

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
)

func (a *app) chatCommand() *cobra.Command {
	var choice threadChoice
	cmd := &cobra.Command{
		Use:   "chat [--continue] [THREAD]",
		Short: "Talk with the agent on a terminal",
		Long: "Talk with the agent, in a new thread or an earlier one. Approvals and questions\n" +
			"are asked in place. Ctrl-C stops a turn, and Ctrl-D leaves.",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeThread,
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.json || a.prompter == nil {
				return refusef("chat needs a terminal for standard input and standard error, and has no --json: in a script, use run")
			}
			thread, err := a.chooseChatThread(cmd, choice, args)
			if err != nil {
				return err
			}
			return a.chat(cmd.Context(), thread)
		},
	}
	a.addThreadFlags(cmd, &choice)
	a.addModelFlag(cmd)
	return cmd
}

// chooseChatThread also chooses the model, since a conversation goes on with the one that it had.
func (a *app) chooseChatThread(cmd *cobra.Command, choice threadChoice, args []string) (string, error) {
	if len(args) > 0 && (choice.exact != "" || choice.earlier != "" && choice.earlier != latest) {
		return "", refusef("name the thread only once")
	}
	if len(args) > 0 {
		return a.findToResume(cmd.Context(), args[0])
	}
	thread, err := a.chooseThread(cmd, choice)
	if err != nil || choice.earlier == "" {
		return thread, err
	}
	return a.findToResume(cmd.Context(), thread)
}

// A chat is a conversation in one thread. The agent stays open throughout, and the database
// only during a turn.
type chat struct {
	*app
	agent  *agentfile.Agent
	thread string

	exists bool   // exists is set once the thread is known to.
	warned bool   // warned is set if the person knows that a message drops unfinished work.
	shown  string // shown is the id of the latest answer on the screen.
}

func (a *app) chat(ctx context.Context, thread string) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Ctrl-C ends at most a turn, even as one begins or ends.
	ignored := make(chan os.Signal, 1)
	signal.Notify(ignored, os.Interrupt)
	defer signal.Stop(ignored)
	log.SetOutput(a.log)
	log.SetFlags(0)

	opening, opened := a.interruptible(ctx)
	agent, err := a.openAgent(opening, agentfile.Run)
	opened()
	if err != nil {
		return err
	}
	defer agent.Close()

	c := &chat{app: a, agent: agent, thread: thread}
	if err := c.begin(ctx); err != nil {
		return err
	}
	err = c.converse(ctx)
	if c.exists {
		a.log.Printf("To continue:\n  %s", a.commandFor("chat", c.thread, a.file))
	}
	return err
}

// converse takes turns until the person leaves.
func (c *chat) converse(ctx context.Context) error {
	history := c.loadHistory()
	for ctx.Err() == nil {
		message, err := c.prompter.Message(ctx, history)
		if ctx.Err() != nil {
			break
		}
		if errors.Is(err, display.ErrQuit) {
			return nil
		}
		if err != nil {
			return err
		}
		c.warnOfHistory(history.Add(message))
		if strings.TrimSpace(message) == "" {
			message = ""
		}
		c.turn(ctx, message)
	}
	return errInterrupted
}

// historyFile returns the path of the file that keeps what the user has typed.
func historyFile() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "deepgraph", "history"), err
}

func (c *chat) loadHistory() *display.History {
	path, err := historyFile()
	if err != nil {
		c.warnOfHistory(err)
		return new(display.History)
	}
	history, err := display.LoadHistory(path)
	c.warnOfHistory(err)
	return history
}

func (c *chat) warnOfHistory(err error) {
	if err != nil {
		c.log.Block("! ", "What you type is not kept for later chats: "+err.Error())
	}
}
