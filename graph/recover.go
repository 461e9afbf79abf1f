package graph

import (
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"

	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// errGoexit is the error of user code that neither returned nor panicked.
var errGoexit = errors.New("runtime.Goexit was called, as by a test's Fatal or Skip: return an error instead")

// catch is deferred around a user's code, and turns its panic into an error.
func catch(err *error) {
	if v := recover(); v != nil {
		*err = errorOfPanic(v)
	}
}

func errorOfPanic(v any) error {
	if stop, ok := v.(channel.Stop); ok {
		return stop.Err
	}
	return &PanicError{Value: v, Stack: debug.Stack()}
}

// usable returns what user code returned, unless that is a nil pointer in an
// error, whose methods would panic wherever the run first called them.
func usable(err error) error {
	if nilPointer(err) {
		return fmt.Errorf("it returned a nil %T, which is not a nil error: return nil itself", err)
	}
	return err
}

func nilPointer(x any) bool {
	v := reflect.ValueOf(x)
	return v.Kind() == reflect.Pointer && v.IsNil()
}
