package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/deepgraph-go/deepgraph/tool"
)

// call runs one of the server's tools. Its error is [tool.ErrNotRun] if the call
// provably did not run, whatever ended it.
func (c *conn) call(ctx context.Context, name string, args json.RawMessage) (tool.Result, error) {
	out := &outgoing{conn: c, name: name, args: args}
	res, err := request(ctx, c, out.send)
	switch {
	case err == nil:
		return res, nil
	case !out.mayHaveRun.Load():
		return res, fmt.Errorf("%w: %w", tool.ErrNotRun, err)
	case errors.Is(err, errTimeout):
		return res, fmt.Errorf("the call may still take effect: %w", err)
	}
	return res, err
}

// An outgoing is a call on its way to the server.
type outgoing struct {
	conn *conn
	name string
	args json.RawMessage

	// mayHaveRun is set before each sending, and cleared if that provably failed.
	mayHaveRun atomic.Bool
}

// send sends the call, and sends it again if it provably did not run: at once,
// for a session that has expired, and then after two pauses, for a server that
// is restarting.
func (o *outgoing) send(ctx context.Context) (tool.Result, error) {
	res, err := o.sendOnce(ctx)
	for _, pause := range []time.Duration{0, grace / 2, grace} {
		if o.mayHaveRun.Load() {
			break
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return res, err
		}
		res, err = o.sendOnce(ctx)
	}
	return res, err
}

func (o *outgoing) sendOnce(ctx context.Context) (tool.Result, error) {
	s, err := o.conn.session(ctx)
	if err != nil {
		return tool.Result{}, err
	}
	// A caller that gives up ends ctx and then reads the flag. In this order,
	// either it finds the flag set or nothing is sent.
	o.mayHaveRun.Store(true)
	if err := ctx.Err(); err != nil {
		o.mayHaveRun.Store(false)
		return tool.Result{}, err
	}
	res, err := s.call(ctx, o.name, o.args)
	if errors.Is(err, errUndelivered) {
		o.mayHaveRun.Store(false)
	}
	if err != nil {
		return tool.Result{}, err
	}
	return result(res, o.conn.secrets), nil
}
