package queue

import (
	"testing"
	"time"
)

func TestAWrongClockKeepsNoOneFromSweeping(t *testing.T) {
	q := &Queue{config: Config{Sweep: 15 * time.Second, Retention: 15 * time.Minute}}
	cycle := roundNames * q.config.Sweep
	for _, skew := range []time.Duration{q.config.Sweep, time.Hour, -4 * time.Hour, cycle, -cycle, 365 * 24 * time.Hour} {
		now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		shared := 0
		for range 1000 {
			right, end := q.round(now)
			wrong, _ := q.round(now.Add(skew))
			if right == wrong {
				shared++
			}
			now = end
		}
		if shared > 5 {
			t.Errorf("a clock that is %v out competes for %d of 1,000 rounds", skew, shared)
		}
	}
}
