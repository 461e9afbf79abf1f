package adapter

import (
	"context"
	"time"

	"github.com/deepgraph-go/deepgraph/model"
)

// hiddenFactor is how many times the stall timeout a model may spend on
// reasoning that it has announced but does not show.
const hiddenFactor = 6

// A watch cancels an attempt whose reply stops growing. It watches the reply
// and not the connection, which a gateway can keep busy with comments, pings
// and empty chunks long after the model has gone.
type watch struct {
	stall  time.Duration
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func startWatch(stall time.Duration, cancel context.CancelCauseFunc) *watch {
	w := &watch{stall: stall, cancel: cancel}
	w.start(stall)
	return w
}

func (w *watch) start(limit time.Duration) {
	w.timer = time.AfterFunc(limit, func() {
		w.cancel(Errorf(model.ErrUnavailable, "the model wrote nothing for %v", limit))
	})
}

// pause stops the clock until the next restart.
func (w *watch) pause() { w.timer.Stop() }

// restart gives the model the whole timeout again, or several times that if it
// is reasoning unseen.
func (w *watch) restart(hidden bool) {
	w.pause()
	if hidden {
		w.start(max(w.stall, w.stall*hiddenFactor)) // The product may overflow.
	} else {
		w.start(w.stall)
	}
}
