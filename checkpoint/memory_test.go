package checkpoint_test

import (
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/checkpointtest"
)

func TestMemory(t *testing.T) {
	checkpointtest.Run(t, checkpointtest.Config{
		New: func(testing.TB) checkpoint.Saver { return new(checkpoint.Memory) },
	})
}
