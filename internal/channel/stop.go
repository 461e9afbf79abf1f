package channel

import (
	"log/slog"
	"reflect"
	"runtime"
	"strings"
)

// A Stop is the panic that keeps code from going on after a read that has no
// value to give. The engine recovers it.
type Stop struct{ Err error }

func (s Stop) Error() string { return s.Err.Error() }

// stop unwinds the caller with a Stop. On a goroutine that a node started,
// nothing would recover the panic and the process would end, so there it ends
// only the goroutine. The node may be waiting for that, so it is cancelled, and
// the cause is logged in case it does not watch its context.
func (v *View) stop(err error) {
	if underEngine() {
		panic(Stop{err})
	}
	slog.Error("deepgraph: a goroutine was stopped at a read", "error", err)
	if v.Cancel != nil {
		v.Cancel(err)
	}
	runtime.Goexit()
}

// underEngine reports whether the engine called the code that is running. It
// enters a user's code only from a method of Graph or from one of its workers.
func underEngine() bool {
	module := strings.TrimSuffix(reflect.TypeFor[Stop]().PkgPath(), "internal/channel")
	callers := make([]uintptr, 1<<12)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		name := strings.TrimPrefix(frame.Function, module)
		if strings.HasPrefix(name, "graph.(*Graph).") || strings.HasPrefix(name, "graph.(*workers).") {
			return true
		}
	}
	return false
}
