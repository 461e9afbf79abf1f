package bolt

import (
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Damage to a page's structure can hide entries without failing any checksum. So the
// calls whose answer is that there is nothing more first have every page checked.

// checkMissing returns err, unless that says that a thread is not there and damage may be hiding it.
func (db *DB) checkMissing(err error) error {
	if !errors.Is(err, checkpoint.ErrNotFound) {
		return err
	}
	if damage := db.checkComplete(); damage != nil {
		return fmt.Errorf("it was not found, but may be hidden: %w", damage)
	}
	return err
}

// checkNothingHidden fails if damage may be hiding some of a thread's logs, runs or messages.
func (db *DB) checkNothingHidden(thread string) error {
	damage := db.checkPages()
	if !errors.Is(damage, checkpoint.ErrCorrupt) {
		return damage
	}
	holes, err := db.findHoles()
	if err != nil {
		return err
	}
	for _, bucket := range [][]byte{bucketThreads, bucketRuns, bucketInbox} {
		if holes.mayLack(bucket, appendField(nil, thread)) {
			return fmt.Errorf("some of it may be hidden: %w", damage)
		}
	}
	return nil
}

// scavenge finds where entries may be missing. Call it through findHoles, and only on
// a damaged file, which is never written.
func (db *DB) scavenge() (*scavenger, error) {
	info, err := db.file.Stat()
	if err != nil {
		return nil, err
	}
	s := &scavenger{file: db.file, size: info.Size(), found: func(string, []byte, extent, bool) {}}
	return s, s.run()
}
