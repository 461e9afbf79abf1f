package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/mcpserver"
	"github.com/deepgraph-go/deepgraph/server"
)

type mcpFlags struct {
	serveFlags
	name, description string
	wait              time.Duration
}

func (a *app) mcpCommand() *cobra.Command {
	var f mcpFlags
	cmd := &cobra.Command{
		Use:   "mcp [--name NAME] [--description TEXT]",
		Short: "Serve the agent as an MCP tool, for other agents to delegate to",
		Long: "Serve the agent as an MCP tool on standard input and output, for other agents\n" +
			"to delegate to. Runs that were left unfinished continue.\n\n" +
			"The caller cannot approve anything. People do that on the page that this command\n" +
			"also serves, with $" + tokenVar + " or their own token from --tokens. With neither, a\n" +
			"token is made, and standard error says which file holds it.",
		Args:              noFile,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case a.json:
				return refusef("mcp takes no --json: its standard output is for the protocol")
			case cmd.Flags().Changed("tokens") && f.tokens == "":
				return refusef("--tokens needs the name of a file")
			}
			var err error
			f.notify, err = notifierOf(cmd)
			if err != nil {
				return err
			}
			return a.serveMCP(cmd.Context(), f)
		},
	}
	cmd.Flags().StringVar(&f.name, "name", servedName, "the tool's `NAME`")
	cmd.Flags().StringVar(&f.description, "description", "Hand a task to an agent, and get back its report.", "the `TEXT` that tells the calling model what the agent is for")
	cmd.Flags().DurationVar(&f.wait, "wait", 45*time.Second, "how long a call waits before it says that the work goes on")
	cmd.Flags().StringVar(&f.addr, "addr", "127.0.0.1:0", "serve the approvals page on `HOST:PORT`; port 0 is any free one")
	cmd.Flags().StringVar(&f.tokens, "tokens", "", "let the people in `FILE` use the page; its lines are \"name role token\"")
	cmd.Flags().DurationVar(&f.drain, "drain", 25*time.Second, "how long steps under way may take to finish, once the client has gone")
	addNotifyFlag(cmd)
	return cmd
}

func (a *app) serveMCP(ctx context.Context, f mcpFlags) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	slog.SetDefault(slog.New(slog.NewTextHandler(a.log, nil)))
	// Otherwise a write to a client that has gone would end the process at once, without a drain.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	// Whatever can be refused is, before the queue starts any run.
	tool := mcpserver.Config{Graph: servedName, Name: f.name, Description: f.description, Wait: f.wait}
	if err := tool.Err(); err != nil {
		return refusal{err}
	}
	config, err := a.guardOfPage(f.tokens)
	if err != nil {
		return err
	}
	listener, err := listen(f.addr, true)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // Serve may have already.
	h, err := a.host(ctx)
	if err != nil {
		return err
	}
	defer h.close()
	q, leave, err := f.openQueue(ctx, h.graph, nil)
	if err != nil {
		return err
	}
	defer leave()

	page := "http://" + listener.Addr().String()
	user := systemUser()
	tool.Caller = func(context.Context, *sdk.CallToolRequest) (string, error) { return user, nil }
	tool.HowToAnswer = func(thread string) string {
		return fmt.Sprintf("They do that at %s/#thread=%s with the token of this server, which its log tells them where to find.", page, url.QueryEscape(thread))
	}
	tools := sdk.NewServer(&sdk.Implementation{Name: "deepgraph", Version: version()}, nil)
	handler, err := server.New(q, config)
	err = cmp.Or(err, mcpserver.Add(tools, q, tool))
	if err != nil {
		return errors.Join(err, q.Shutdown(ctx))
	}

	web := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute}
	failed := inBackground(func() error { return web.Serve(listener) })
	a.log.Printf("Serving the tool %q on standard input and output, and its approvals, at %s", f.name, page)
	// A signal must not reach the calls as a cancellation, which would end their tasks.
	left := inBackground(func() error {
		return tools.Run(context.WithoutCancel(ctx), &sdk.IOTransport{Reader: io.NopCloser(a.Stdin), Writer: keptOpen{a.Stdout}})
	})
	select {
	case err = <-failed:
	case err = <-left:
	case <-ctx.Done():
	}
	a.drain(context.WithoutCancel(ctx), f.serveFlags, q, handler, web)
	return err
}

// keptOpen is a writer that its user cannot close.
type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }

// guardOfPage returns the settings of the approvals page. It always asks for a token, even
// on this machine, since the calling agent is told its address and may be able to fetch it.
func (a *app) guardOfPage(tokens string) (config server.Config, err error) {
	config.Token = os.Getenv(tokenVar)
	switch {
	case tokens != "":
		a.private = append(a.private, tokens)
		config.Tokens, err = readTokens(tokens)
	case config.Token != "":
		a.log.Printf("The approvals page asks for the token in %s.", tokenVar)
	default:
		var path string
		path, config.Token, err = ownToken()
		if err != nil {
			return config, refusef("the approvals page needs a token, and none can be kept for it: %w: set %s to a secret", err, tokenVar)
		}
		a.log.Printf("The approvals page asks for the token in the file %s", path)
	}
	if err != nil {
		return config, err
	}
	if err := config.Err(); err != nil {
		return config, refusal{err}
	}
	return config, nil
}

// ownTokenFile returns where the token is kept that the command makes for its user. That is
// outside any project, so that it is not committed, nor among the files that agents are given.
func ownTokenFile() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "deepgraph", "token"), err
}

// ownToken returns that file and its token, which it makes the first time.
func ownToken() (path, token string, err error) {
	path, err = ownTokenFile()
	if err != nil {
		return "", "", err
	}
	err = os.MkdirAll(filepath.Dir(path), 0o700)
	if err != nil {
		return "", "", err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_, err = fmt.Fprintln(f, rand.Text())
		err = cmp.Or(err, f.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return "", "", err
	}
	data, err := os.ReadFile(path)
	token = strings.TrimSpace(string(data))
	if err == nil && len(token) < minToken {
		err = fmt.Errorf("%s holds no token of at least %d characters, so delete it", path, minToken)
	}
	return path, token, err
}
