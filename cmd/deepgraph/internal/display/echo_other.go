//go:build !(linux || darwin || dragonfly || freebsd || netbsd || openbsd)

package display

// stopEcho does nothing here. A Windows console echoes keys only while they are being read.
func stopEcho(int) {}
