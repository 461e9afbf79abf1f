// Package cause lets a stored error keep its identity. It knows each error in a chain by
// its type and text.
package cause

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
)

const (
	// Max bounds the fingerprints that are stored for one error.
	Max = 64

	// maxChain bounds the errors that are looked at to find them.
	maxChain = 10_000
)

// Fingerprint returns 16 hex digits that stand for err's type and text.
func Fingerprint(err error) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%T %v", err, err))
	return hex.EncodeToString(sum[:8])
}

// Chain returns err and the errors that it wraps, at any depth. The innermost come first,
// since sentinels are there and a caller may cut the list short.
func Chain(err error) []error {
	all := []error{err}
	for i := 0; i < len(all) && len(all) < maxChain; i++ {
		all = append(all, unwrap(all[i])...)
	}
	slices.SortStableFunc(all, func(a, b error) int { return min(len(unwrap(a)), 1) - min(len(unwrap(b)), 1) })
	return all
}

func unwrap(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	inner := errors.Unwrap(err)
	if inner != nil {
		return []error{inner}
	}
	return nil
}
