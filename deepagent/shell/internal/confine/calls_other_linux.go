//go:build !amd64 && !arm64

package confine

// ipcCalls is unused here, since no filter is made for this architecture.
var ipcCalls []uint32
