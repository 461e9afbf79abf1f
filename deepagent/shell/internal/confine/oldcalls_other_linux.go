//go:build !amd64

package confine

// Of the architectures that get a filter, only amd64 has the old calls.

func withOldCalls(calls map[uint32]func(arguments) change) map[uint32]func(arguments) change {
	return calls
}

var (
	oldTimeCalls []uint32
	oldModeCalls []modeCall
)
