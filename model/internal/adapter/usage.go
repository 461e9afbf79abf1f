package adapter

import (
	"context"

	"github.com/deepgraph-go/deepgraph/model"
)

const (
	// maxCount bounds a count of tokens, so that no sum of them overflows.
	maxCount = 1 << 32

	bytesPerToken = 4
	imageTokens   = 1500
)

// settleUsage makes a reply's usage fit for a budget. No count may lower what has
// been spent, and a whole reply that the server did not count gets an estimate.
func (c *Client) settleUsage(ctx context.Context, req *model.Request, r *Reply) {
	u := &r.Usage
	for _, count := range []*int64{&u.Input, &u.Output, &u.CacheRead, &u.CacheWrite, &u.Reasoning} {
		*count = min(max(*count, 0), maxCount)
	}
	if r.Stop == "" || u.Total() > 0 {
		return
	}
	c.WarnOnce(ctx, EstimateWarning)
	written := 0
	for _, b := range r.blocks {
		written += len(b.delta.Name) + b.text.Len()
	}
	*u = estimate(req, written)
}

// EstimateWarning is logged when usage is first estimated.
const EstimateWarning = "estimating usage, since the server reports none"

// Estimate returns the likely usage of a reply that the server did not count.
func Estimate(req *model.Request, reply *model.Message) model.Usage {
	return estimate(req, sizeOfMessage(reply))
}

func estimate(req *model.Request, written int) model.Usage {
	return model.Usage{Input: tokensIn(sizeOf(req)), Output: tokensIn(written)}
}

func tokensIn(size int) int64 { return int64(size+bytesPerToken-1) / bytesPerToken }

// sizeOf returns the size of a request in bytes of text.
func sizeOf(req *model.Request) int {
	size := len(req.System) + len(req.Output)
	for _, t := range req.Tools {
		size += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	for i := range req.Messages {
		size += sizeOfMessage(&req.Messages[i])
	}
	return size
}

func sizeOfMessage(m *model.Message) (size int) {
	for _, p := range m.Parts {
		size += len(p.Text)
		if p.Call != nil {
			size += len(p.Call.Name) + len(p.Call.Args)
		}
		if p.Image != nil {
			size += imageTokens * bytesPerToken
		}
	}
	return size
}
