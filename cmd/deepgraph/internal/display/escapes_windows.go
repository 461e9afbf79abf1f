package display

import (
	"os"

	"golang.org/x/sys/windows"
)

// enableEscapes reports whether the console can be made to obey escape sequences.
func enableEscapes(f *os.File) bool {
	var mode uint32
	console := windows.Handle(f.Fd())
	if err := windows.GetConsoleMode(console, &mode); err != nil {
		return false
	}
	err := windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING)
	return err == nil
}
