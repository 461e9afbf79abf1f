package queue

import "context"

// Request returns what a run was submitted with: its graph, input and options, but not
// the thread's metadata. It tells what a run that has yet to begin is going to do.
func (q *Queue) Request(ctx context.Context, thread, id string) (Request, error) {
	e, err := q.entry(ctx, thread, id)
	if err != nil {
		return Request{}, err
	}
	c, err := q.readCall(ctx, e)
	if err != nil {
		return Request{}, err
	}
	g, err := q.graph(e.Graph)
	if err != nil {
		return Request{}, err
	}
	req := Request{Graph: e.Graph, ID: id, Options: c.options(), IfBusy: e.IfBusy, Temporary: e.Temporary, Data: e.Data}
	req.Options.Thread = thread
	req.Input, err = g.DecodeInput(c.Input)
	return req, err
}
