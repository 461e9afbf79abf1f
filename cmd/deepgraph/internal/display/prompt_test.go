package display

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// ask asks about a call that may only be approved or rejected, while typist types.
func ask(t *testing.T, typist func(press func(string))) (answer string, err error) {
	synctest.Test(t, func(t *testing.T) {
		in, keys := io.Pipe()
		go func() {
			typist(func(s string) { _, _ = io.WriteString(keys, s) })
			_ = keys.Close()
		}()
		s, _ := testScreen(80, 24)
		s.canRedraw = true
		p := &Prompter{screen: s, keys: keyboard{in: in}, makeRaw: func() (func(), error) { return func() {}, nil }}
		r := Request{Approval: agent.Approval{Decisions: []agent.Decision{agent.Approve, agent.Reject}}}
		var a threads.Reply
		a, err = p.Ask(t.Context(), r, func(threads.Reply) error { return nil })
		answer = strings.TrimSpace(string(a.Decision) + " " + a.Text)
	})
	return answer, err
}

func TestKeysTypedAheadDoNotAnswer(t *testing.T) {
	answer, err := ask(t, func(press func(string)) {
		for range 30 { // held down
			press("y\r")
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(time.Second)
		press("n\rwhy\r")
	})
	equal(t, "error", err, nil)
	equal(t, "answer", answer, "reject why")
}

func TestOnlyAnAllowedChoiceAnswers(t *testing.T) {
	_, err := ask(t, func(press func(string)) {
		for _, line := range []string{"\r", "ok\r", "s\rtext\r", "e\r\r"} {
			time.Sleep(time.Second)
			press(line)
		}
	})
	equal(t, "the end of input closes the prompt", errors.Is(err, ErrQuit), true)
}
