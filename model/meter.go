package model

import "context"

type meterKey struct{}

// WithMeter returns a context in which [Report] calls meter, in place of any
// meter that ctx had. A graph's task installs one for each model call.
func WithMeter(ctx context.Context, meter func(name string, u Usage)) context.Context {
	return context.WithValue(ctx, meterKey{}, meter)
}

// Report tells the context's meter, if it has one, of tokens that were paid
// for but are in no reply's Usage: those of an attempt that was discarded, was
// refused or failed. The name is the model's "provider:name". A [Model] calls
// Report before its Generate returns.
func Report(ctx context.Context, name string, u Usage) {
	meter, _ := ctx.Value(meterKey{}).(func(string, Usage))
	if meter != nil && u != (Usage{}) {
		meter(name, u)
	}
}
