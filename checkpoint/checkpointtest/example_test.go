package checkpointtest_test

import (
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/checkpointtest"
)

func ExampleRun() {
	// Name this TestSaver, and have New return a saver of your own.
	_ = func(t *testing.T) {
		checkpointtest.Run(t, checkpointtest.Config{
			New: func(testing.TB) checkpoint.Saver { return new(checkpoint.Memory) },
		})
	}
}
