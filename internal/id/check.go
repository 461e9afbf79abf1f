package id

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Check returns why an id that a user chose for a thread or a run cannot be
// stored in every saver, if it cannot.
func Check(what, id string) error {
	if id == "" || len(id) > 256 || !utf8.ValidString(id) || strings.ContainsRune(id, 0) {
		return fmt.Errorf("%s id %.40q must be 1 to 256 bytes of UTF-8 without NUL", what, id)
	}
	return nil
}
