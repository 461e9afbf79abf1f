// Package lazyclaim lets the queue tell a saver that a claim may be put off.
//
// A plain claim costs PostgreSQL a commit. A caller that checks, in its first
// amendment, that the thread has not changed since it looked has no need of the
// claim before then, so the two can share a commit. That amendment fails with
// checkpoint.ErrClaimed if the thread is held.
//
// The leave travels in a context so that it passes through savers that wrap
// others, and so that a saver which knows nothing of it is still correct.
package lazyclaim

import "context"

type key struct{}

// Allow returns a context in which a plain claim may be put off.
func Allow(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, key{}) }

// Allowed reports whether ctx comes from Allow.
func Allowed(ctx context.Context) bool { return ctx.Value(key{}) != nil }
