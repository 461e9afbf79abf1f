package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
)

// The size of each workload, the same for both libraries.
const (
	loopSteps      = 1000
	fanoutWidth    = 100
	agentTurns     = 200
	longTurns      = 2000
	delegates      = 8
	delegatedTurns = 5
)

const taskArgs = `{"subagent_type":"worker","description":"go"}`

// A turn is one scripted tool call and its result.
type turn struct{ id, args, result string }

// turns is made up front, so that the models and the tool cost next to nothing.
var turns = func() []turn {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ."
	rng := rand.New(rand.NewPCG(1, 1))
	all := make([]turn, longTurns)
	for i := range all {
		text := make([]byte, 1024)
		for j := range text {
			text[j] = alphabet[rng.IntN(len(alphabet))]
		}
		all[i] = turn{"c" + strconv.Itoa(i), fmt.Sprintf(`{"i":%d}`, i), string(text)}
	}
	return all
}()

// nextTurn decides what a scripted model does. Given how many messages it was shown
// and the last of them, it returns the call to make, or nil after n.
func nextTurn(n, messages int, lastCallID, lastText string) (*turn, error) {
	done := messages / 2
	if done > n || done > 0 && (lastCallID != turns[done-1].id || lastText != turns[done-1].result) {
		return nil, fmt.Errorf("the history is wrong at turn %d", done)
	}
	if done == n {
		return nil, nil
	}
	return &turns[done], nil
}

// A counter counts tool calls.
type counter struct{ atomic.Int64 }

func (c *counter) expectRun(answer string, calls int) {
	expect("the answer", answer, "done")
	expect("the number of tool calls", c.Swap(0), int64(calls))
}
