package backoff

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelayGrowsToItsCap(t *testing.T) {
	for _, c := range []struct {
		policy   Policy
		failures int
		want     time.Duration
	}{
		{Policy{Initial: time.Second, Max: time.Minute}, 1, time.Second},
		{Policy{Initial: time.Second, Max: time.Minute}, 4, 8 * time.Second},
		{Policy{Initial: time.Second, Max: time.Minute}, 100_000, time.Minute},
		{Policy{Initial: time.Second, Max: time.Minute, Factor: 3}, 3, 9 * time.Second},
		{Policy{Initial: time.Second, Max: math.MaxInt64, Jitter: 1}, 100, math.MaxInt64},
		{Policy{Max: time.Minute}, 100_000, 0},
	} {
		got := c.policy.Delay(c.failures)
		if got != c.want {
			t.Errorf("%+v after %d failures: got %v, want %v", c.policy, c.failures, got, c.want)
		}
	}
}

func TestJitterSpreadsDelays(t *testing.T) {
	p := Policy{Initial: time.Second, Max: 2 * time.Second, Jitter: 0.5}
	delays := map[time.Duration]bool{}
	for range 100 {
		d := p.Delay(5)
		if d < 2*time.Second || d > 3*time.Second {
			t.Fatalf("got %v, want 2s to 3s", d)
		}
		delays[d] = true
	}
	if len(delays) == 1 {
		t.Error("all the delays are the same")
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		err := Sleep(ctx, time.Second)
		if err != nil || time.Since(start) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		err = Sleep(ctx, time.Hour)
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
