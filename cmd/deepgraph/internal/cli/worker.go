package cli

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/cluster"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
)

func (a *app) workerCommand() *cobra.Command {
	var (
		temporal temporalFlags
		config   cluster.Config
		keep     retention
	)
	cmd := &cobra.Command{
		Use:   "worker --temporal HOST:PORT --db URL",
		Short: "Execute the runs that servers of a cluster accept",
		Long: "Execute the runs that \"serve --temporal\" accepts. Start any number of each, with\n" +
			"the same agent file and PostgreSQL database.\n\n" +
			"$TEMPORAL_NAMESPACE, $TEMPORAL_API_KEY and $TEMPORAL_TLS say how to connect.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case !cmd.Flags().Changed("temporal"):
				return refusef("worker needs --temporal HOST:PORT. On one machine, serve executes runs by itself")
			case config.Concurrency < 1:
				return refusef("--concurrency must be at least 1")
			case config.Timeout < time.Second:
				return refusef("--timeout must be at least 1s")
			}
			if err := a.checkTemporal(cmd, temporal); err != nil {
				return err
			}
			var err error
			config.Notify, err = notifierOf(cmd)
			if err != nil {
				return err
			}
			config.DrainTimeout = max(config.DrainTimeout, time.Nanosecond) // Zero would mean the default.
			keep.applyTo(&config)
			return a.work(cmd.Context(), temporal, config)
		},
	}
	addNotifyFlag(cmd)
	keep.addTo(cmd)
	temporal.addTo(cmd, "take work from the Temporal at `HOST:PORT`")
	cmd.Flags().IntVar(&config.Concurrency, "concurrency", 100, "work on up to `N` threads at once")
	cmd.Flags().DurationVar(&config.Timeout, "timeout", 5*time.Second, "how long a worker may be silent before another takes its threads")
	cmd.Flags().DurationVar(&config.DrainTimeout, "drain", 25*time.Second, "how long steps under way may take to finish, after a signal")
	return cmd
}

func (a *app) work(ctx context.Context, temporal temporalFlags, config cluster.Config) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	slog.SetDefault(slog.New(slog.NewTextHandler(a.log, nil)))

	h, err := a.host(ctx)
	if err != nil {
		return err
	}
	defer h.close()
	c, leave, err := temporal.join(ctx, h.graph, config)
	if err != nil {
		return err
	}
	defer leave()

	if h.agent.Workspace != "" {
		a.log.Printf("Warning: any worker may continue a thread, so they must all share the workspace %s.", display.Line(h.agent.Workspace))
	}
	a.noteSchedules(h.agent)
	a.log.Printf("Working on the task queue %s", display.Line(c.TaskQueue()))
	if a.json {
		if err := a.reply(map[string]string{"task_queue": c.TaskQueue()}); err != nil {
			return errors.Join(err, c.Shutdown(ctx))
		}
	}
	ended := make(chan struct{})
	worked := inBackground(func() error {
		defer close(ended)
		return c.Work(ctx)
	})
	select {
	case <-c.Draining():
	case <-ended:
	}

	// A second signal cuts the drain short.
	grace, stop := interruptible(context.WithoutCancel(ctx))
	defer stop()
	a.log.Printf("Stopping once the steps under way have finished. Other workers continue their runs.")
	_ = c.Shutdown(grace) // It logs each run that is cut short.
	err = <-worked
	if ctx.Err() != nil && errors.Is(err, context.DeadlineExceeded) {
		a.log.Printf("Some steps were cancelled, and will start again.")
		return nil
	}
	return err
}
