// Package id makes random identifiers, and checks those that users choose.
package id

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
)

// New returns 32 lowercase hex digits. Ids must be unique, not secret, so the
// runtime's generator will do.
func New() string {
	var raw [16]byte
	binary.LittleEndian.PutUint64(raw[:], rand.Uint64())
	binary.LittleEndian.PutUint64(raw[8:], rand.Uint64())
	var text [32]byte
	hex.Encode(text[:], raw[:])
	return string(text[:])
}

// UUID returns a random UUID, for ids that other programs expect to be one.
func UUID() string {
	s := New()
	return s[:8] + "-" + s[8:12] + "-4" + s[13:16] + "-a" + s[17:20] + "-" + s[20:]
}
