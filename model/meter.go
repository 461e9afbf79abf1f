package model

import "context"

type meterKey struct{}

// WithMeter returns a context in which [Report] calls meter, in place of any
// meter that ctx had. A graph's task installs one for each model call.
func WithMeter(ctx context.Context, meter func(name string, u Usage)) context.Context {
	return context.WithValue(ctx, meterKey{}, meter)
}

// Report tells the context's meter of one call of a model whose tokens are in no
// reply's Usage: an attempt that was discarded, was refused or failed, or a call
// made inside another library. The name is the model's "provider:name". A
// [Model] calls Report before its Generate returns.
//
// Report returns false if the context has no meter.
func Report(ctx context.Context, name string, u Usage) bool {
	meter, _ := ctx.Value(meterKey{}).(func(string, Usage))
	if meter == nil {
		return false
	}
	meter(name, u)
	return true
}
