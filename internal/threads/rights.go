package threads

import (
	"context"
	"errors"
)

// Rights says what the principal may do to a thread besides reading it, so that a front
// end offers nothing else. The service checks each request all the same.
type Rights struct {
	Control bool `json:"control"` // Control allows cancelling, resuming and signals.
	Work    bool `json:"work"`    // Work allows new input and forks.
	Inside  bool `json:"inside"`  // Inside allows forking a child run.
}

// Rights returns the principal's.
func (t *Thread) Rights(ctx context.Context) (Rights, error) {
	p := PrincipalOf(ctx)
	if !p.controls(t.Head.Metadata) {
		return Rights{}, nil
	}
	err := t.permitWork(ctx)
	if errors.Is(err, ErrForbidden) {
		return Rights{Control: true}, nil
	}
	return Rights{Control: true, Work: true, Inside: p.isAdmin()}, err
}

// MaySignal reports whether the principal may send a signal to a thread that they control.
func (s *Service) MaySignal(ctx context.Context, name string) bool {
	return s.permitSignal(ctx, name) == nil
}
