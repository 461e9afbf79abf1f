package shell

import (
	"context"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
)

// Output is the Progress of an event that has more of what a command has printed. A command
// sends at most ten a second, of up to 4 KiB each, and after 256 KiB one every ten seconds.
type Output struct {
	CallID string `json:"call_id"`
	Text   string `json:"output"`

	// Skipped counts the bytes just before Text that came too fast to be sent.
	Skipped int64 `json:"skipped,omitempty"`
}

// A queue stores progress, so a command that prints without end must not send it all.
const (
	maxProgress = 4 << 10
	quickBytes  = 256 << 10
	quickPause  = 100 * time.Millisecond
	slowPause   = 10 * time.Second
)

// A progress sends what is written to it to the run's streams. A slow reader never holds up the command.
type progress struct {
	send    func(Output)
	written chan struct{}
	done    chan struct{}
	sending sync.WaitGroup

	mu      sync.Mutex
	pending window
}

func startProgress(ctx context.Context) *progress {
	call, inAgent := agent.CallFrom(ctx)
	return newProgress(func(o Output) {
		if inAgent {
			o.CallID = call.ID
			call.Task.Progress(o)
		}
	})
}

func newProgress(send func(Output)) *progress {
	p := &progress{send: send, written: make(chan struct{}, 1), done: make(chan struct{})}
	p.sending.Go(p.relay)
	return p
}

func (p *progress) Write(data []byte) (int, error) {
	p.mu.Lock()
	p.pending.add(data, maxProgress)
	p.mu.Unlock()
	select {
	case p.written <- struct{}{}:
	default:
	}
	return len(data), nil
}

// relay sends what is pending, with a pause after each event, until the command has ended.
func (p *progress) relay() {
	sent := 0
	for {
		select {
		case <-p.done:
			return
		case <-p.written:
		}
		sent += p.flush(false)
		pause := quickPause
		if sent >= quickBytes {
			pause = slowPause
		}
		select {
		case <-p.done:
			return
		case <-time.After(pause):
		}
	}
}

// flush sends what is pending, and returns its size. Part of a character waits for the rest, except at the end.
func (p *progress) flush(atEnd bool) int {
	p.mu.Lock()
	size := len(p.pending.data)
	if !atEnd {
		size = wholeCharacters(p.pending.data)
	}
	output := Output{Text: asText(string(p.pending.data[:size])), Skipped: p.pending.dropped}
	p.pending = window{data: p.pending.data[size:]}
	p.mu.Unlock()
	if size > 0 {
		p.send(output)
	}
	return size
}

func (p *progress) stop() {
	close(p.done)
	p.sending.Wait()
	p.flush(true)
}
