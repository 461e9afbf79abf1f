package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/cluster"
)

// retention holds the flags that say how long finished threads are kept.
type retention struct{ prune, delete age }

func (r *retention) addTo(cmd *cobra.Command) {
	cmd.Flags().Var(&r.prune, "prune-after", "prune finished threads that are not updated for this long, such as 7d")
	cmd.Flags().Var(&r.delete, "delete-after", "delete finished threads that are not updated for this long, such as 90d")
}

func (r retention) applyTo(config *cluster.Config) {
	config.PruneAfter = time.Duration(r.prune)
	config.DeleteAfter = time.Duration(r.delete)
}
