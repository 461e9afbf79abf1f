package threads

import "context"

// A Principal is who makes a request.
type Principal struct {
	// Name is stored with the runs that they start and the answers that they give.
	Name string
}

type principalKey struct{}

// WithPrincipal returns a context in which the service acts for p.
func WithPrincipal(ctx context.Context, p Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, p)
}

// PrincipalOf returns who the service acts for. That is the zero Principal if no one was named.
func PrincipalOf(ctx context.Context) Principal {
	p, _ := ctx.Value(principalKey{}).(Principal)
	return p
}
