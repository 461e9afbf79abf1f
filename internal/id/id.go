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
