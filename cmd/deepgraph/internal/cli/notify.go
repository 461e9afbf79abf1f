package cli

import (
	"context"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/webhook"
	"github.com/deepgraph-go/deepgraph/queue"
)

const notifySecretVar = "DEEPGRAPH_NOTIFY_SECRET"

// A notifier is told of each run that pauses or ends.
type notifier = func(context.Context, queue.Notice) error

func addNotifyFlag(cmd *cobra.Command) {
	cmd.Flags().String("notify", "", "post a notice to `URL` when a run pauses or ends, signed with $"+notifySecretVar)
}

// notifierOf returns what a command's --notify asks for, or nil.
func notifierOf(cmd *cobra.Command) (notifier, error) {
	flag := cmd.Flags().Lookup("notify")
	if !flag.Changed {
		return nil, nil
	}
	to, err := url.Parse(flag.Value.String())
	if err != nil || to.Scheme != "http" && to.Scheme != "https" || to.Hostname() == "" {
		return nil, refusef("--notify must be a URL that starts with https:// or http://")
	}
	const advice = "To make one: echo whsec_$(openssl rand -base64 32)"
	secret := os.Getenv(notifySecretVar)
	if secret == "" {
		return nil, refusef("--notify needs %s, the secret that notices are signed with. %s", notifySecretVar, advice)
	}
	key, err := webhook.ParseKey(secret)
	if err != nil {
		return nil, refusef("%s is not valid: %w. %s", notifySecretVar, err, advice)
	}
	return webhook.Sender{URL: to.String(), Key: key}.Send, nil
}
