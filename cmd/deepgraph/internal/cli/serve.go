package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/cluster"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
)

const (
	tokenVar    = "DEEPGRAPH_TOKEN"
	servedName  = "agent"
	defaultAddr = "127.0.0.1:2024"

	// flushTime is how long clients have to read the end of a run, once the
	// runs have stopped.
	flushTime = time.Second
)

type serveFlags struct {
	addr     string
	tokens   string
	origins  []string
	blind    bool
	drain    time.Duration
	temporal temporalFlags
	notify   notifier
	keep     retention
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve [--addr HOST:PORT]",
		Short: "Serve the agent to LangGraph clients, with a page for approvals",
		Long: "Serve the agent to LangGraph clients as the assistant \"" + servedName + "\", with a page\n" +
			"for approvals at /. Runs that were left unfinished continue.\n\n" +
			"Clients must send $" + tokenVar + " if it is set, which means an admin, or\n" +
			"their own token from --tokens. One of those is needed to listen beyond this machine.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.checkTemporal(cmd, f.temporal); err != nil {
				return err
			}
			var err error
			f.notify, err = notifierOf(cmd)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("tokens") && f.tokens == "" {
				return refusef("--tokens needs the name of a file")
			}
			return a.serve(cmd.Context(), f)
		},
	}
	cmd.Flags().StringVar(&f.addr, "addr", defaultAddr, "listen on `HOST:PORT`")
	cmd.Flags().StringVar(&f.tokens, "tokens", "", "let in the people in `FILE`, whose lines are \"name role token\"")
	cmd.Flags().StringArrayVar(&f.origins, "origin", nil, "let pages of the site at `URL` call the server; may be repeated")
	cmd.Flags().BoolVar(&f.blind, "blind-approvals", false, "let an approval that names no interrupt go to whatever waits")
	cmd.Flags().DurationVar(&f.drain, "drain", 25*time.Second, "how long steps under way may take to finish, after a signal")
	addNotifyFlag(cmd)
	f.keep.addTo(cmd)
	f.temporal.addTo(cmd, "leave runs to the workers of the Temporal at `HOST:PORT`")
	return cmd
}

func (a *app) serve(ctx context.Context, f serveFlags) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	slog.SetDefault(slog.New(slog.NewTextHandler(a.log, nil)))

	// Whatever can be refused is, before the queue starts any run.
	config := server.Config{Token: os.Getenv(tokenVar), Origins: f.origins, BlindApprovals: f.blind}
	if f.tokens != "" {
		a.private = append(a.private, f.tokens)
		var err error
		config.Tokens, err = readTokens(f.tokens)
		if err != nil {
			return err
		}
	}
	if err := config.Err(); err != nil {
		return refusal{err}
	}
	listener, err := listen(f.addr, config.Token != "" || config.Tokens != nil)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // Serve may have already
	h, err := a.host(ctx)
	if err != nil {
		return err
	}
	defer h.close()
	if err := checkShellCannotReach(h.agent, config.Token != "" || config.Tokens != nil); err != nil {
		return err
	}
	q, leave, err := f.openQueue(ctx, h.graph, declaredSchedules(h.agent))
	if err != nil {
		return err
	}
	defer leave()
	handler, err := server.New(q, config)
	if err != nil {
		return errors.Join(err, q.Shutdown(ctx))
	}

	web := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute}
	failed := inBackground(func() error { return web.Serve(listener) })
	a.announceSchedules(ctx, q, h.agent)
	err = a.announce("http://" + listener.Addr().String())
	if err == nil {
		select {
		case err = <-failed:
		case <-ctx.Done():
		}
	}
	a.drain(context.WithoutCancel(ctx), f, q, handler, web)
	return err
}

// openQueue decides where runs execute.
func (f *serveFlags) openQueue(ctx context.Context, g *graph.Graph, schedules []queue.Schedule) (_ *queue.Queue, leave func(), _ error) {
	if f.temporal.addr == "" {
		q, err := queue.New(queue.Config{
			Graphs: map[string]*graph.Graph{servedName: g}, Notify: f.notify, Schedules: schedules,
			PruneAfter: time.Duration(f.keep.prune), DeleteAfter: time.Duration(f.keep.delete),
		})
		return q, func() {}, err
	}
	config := cluster.Config{Notify: f.notify, Schedules: schedules}
	f.keep.applyTo(&config)
	c, leave, err := f.temporal.join(ctx, g, config)
	if err != nil {
		return nil, nil, err
	}
	return c.Queue, leave, nil
}

func listen(addr string, guarded bool) (net.Listener, error) {
	at, err := net.ResolveTCPAddr("tcp", addr)
	switch {
	case err != nil || addr == "":
		return nil, refusef("--addr %q must be HOST:PORT, like %s", addr, defaultAddr)
	case !guarded && !at.IP.IsLoopback():
		return nil, refusef("other machines could reach %s and run the agent: set %s to a secret that clients must send, or give --tokens", addr, tokenVar)
	}
	listener, err := net.ListenTCP("tcp", at)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --addr", err)
	}
	return listener, nil
}

func (a *app) announce(url string) error {
	a.log.Printf("Serving the assistant %q, and its approvals, at %s", servedName, url)
	if a.json {
		return a.reply(map[string]string{"url": url})
	}
	return nil
}

// drain lets each run finish its step. A second signal cuts that short.
func (a *app) drain(ctx context.Context, f serveFlags, q *queue.Queue, handler *server.Server, web *http.Server) {
	grace, stop := interruptible(ctx)
	defer stop()
	grace, cancel := context.WithTimeout(grace, f.drain)
	defer cancel()

	idle := make(chan struct{})
	inBackground(func() error {
		defer close(idle)
		return web.Shutdown(ctx) // Close ends it, if nothing else does.
	})
	if f.temporal.addr == "" {
		a.log.Printf("Stopping once the steps under way have finished. Unfinished runs continue at the next start.")
	} else {
		a.log.Printf("Stopping. Runs go on in the workers.")
	}
	if err := q.Shutdown(grace); err != nil {
		a.log.Printf("Some steps were cancelled, and will start again.")
	}
	for _, hangUp := range []func(){handler.Close, func() { _ = web.Close() }} {
		select {
		case <-idle:
		case <-time.After(flushTime):
		}
		hangUp()
	}
}
