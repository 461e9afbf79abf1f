package sim

import (
	"hash/fnv"
	"math/rand/v2"
	"time"
)

// dice make the random choices of one goroutine.
type dice struct{ *rand.Rand }

// newDice returns dice that depend only on the seed and a name.
func newDice(seed uint64, name string) dice {
	h := fnv.New64a()
	h.Write([]byte(name))
	return dice{rand.New(rand.NewPCG(seed, h.Sum64()))}
}

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

// between returns a number from low to high, both included.
func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

// within returns a positive duration of at most limit.
func (d dice) within(limit time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(limit)))
}

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }
