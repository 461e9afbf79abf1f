//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package display

import "golang.org/x/sys/unix"

// stopEcho changes nothing else, so Ctrl-C is still a signal.
func stopEcho(fd int) {
	settings, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return // The terminal is gone.
	}
	settings.Lflag &^= unix.ECHO
	_ = unix.IoctlSetTermios(fd, setTermios, settings) // This too fails only then.
}
