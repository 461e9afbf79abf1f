package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"

	"github.com/deepgraph-go/deepgraph/cluster"
	"github.com/deepgraph-go/deepgraph/graph"
)

// temporalFlags say which cluster to join, if any.
type temporalFlags struct{ addr, taskQueue string }

func (f *temporalFlags) addTo(cmd *cobra.Command, usage string) {
	cmd.Flags().StringVar(&f.addr, "temporal", "", usage)
	cmd.Flags().StringVar(&f.taskQueue, "task-queue", "", "the `NAME` of Temporal's task queue (default: one for this database)")
}

// checkTemporal refuses bad flags before anything is started or created.
func (a *app) checkTemporal(cmd *cobra.Command, f temporalFlags) error {
	if !cmd.Flags().Changed("temporal") {
		if cmd.Flags().Changed("task-queue") {
			return refusef("--task-queue needs --temporal")
		}
		return nil
	}
	host, port, _ := net.SplitHostPort(f.addr)
	if host == "" || port == "" || strings.Contains(f.addr, "/") {
		return refusef("--temporal must be HOST:PORT, like localhost:7233")
	}
	if !isURL(a.db) {
		return refusef("--temporal needs --db postgres://...: the file %s belongs to one process, so no other worker could continue its threads.\n"+
			"The copy command moves a file's threads to PostgreSQL.", a.db)
	}
	return nil
}

// join connects to the cluster. Call leave once the cluster has been shut down.
func (f temporalFlags) join(ctx context.Context, g *graph.Graph, config cluster.Config) (_ *cluster.Cluster, leave func(), err error) {
	// A profile that the temporal command left in the user's home could send its key to this address.
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{DisableFile: true})
	if err != nil {
		return nil, nil, refusef("the TEMPORAL_ variables are invalid: %w", err)
	}
	options.HostPort, options.Logger = f.addr, log.NewStructuredLogger(slog.Default())
	config.Temporal, err = client.DialContext(ctx, options)
	if err != nil {
		return nil, nil, fmt.Errorf("connecting to Temporal at %s: %w", f.addr, err)
	}
	config.Graphs, config.TaskQueue = map[string]*graph.Graph{servedName: g}, f.taskQueue
	c, err := cluster.New(ctx, config)
	if err != nil {
		config.Temporal.Close()
		return nil, nil, err
	}
	return c, config.Temporal.Close, nil
}
