// Package backoff computes and waits out the delays between attempts.
package backoff

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// A Policy describes delays that grow exponentially up to a cap.
type Policy struct {
	// Initial is the delay after the first failure, and Max caps its growth.
	Initial, Max time.Duration

	// Factor multiplies the delay after each further failure. The default is 2.
	Factor float64

	// Jitter adds a random part of the capped delay, so that callers that
	// failed together do not all return together. With 0.5 it adds up to half.
	Jitter float64
}

// Delay returns how long to wait after so many failures in a row, counted
// from 1.
func (p Policy) Delay(failures int) time.Duration {
	if p.Initial <= 0 {
		return 0
	}
	growth := math.Pow(cmp.Or(p.Factor, 2), float64(failures-1))
	delay := min(float64(p.Initial)*growth, float64(p.Max))
	delay += delay * p.Jitter * rand.Float64()
	if delay >= math.MaxInt64 {
		return math.MaxInt64
	}
	return time.Duration(delay)
}

// Sleep waits for d. If ctx ends first, it returns the error of ctx.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
