package bolt

import (
	"errors"
	"fmt"

	"go.etcd.io/bbolt"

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
	if db.badHeader {
		if err := db.view(func(tx *bbolt.Tx) error { return checkAtRest(tx, thread) }); err != nil {
			return err
		}
	}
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

// checkAtRest fails if a thread may have had a part in a last commit that is lost.
func checkAtRest(tx *bbolt.Tx, thread string) error {
	agenda, err := loadAgenda(tx, thread)
	if err == nil && agenda.Exists() && wasBusy(agenda.Head, agenda.Open) {
		return fmt.Errorf("it was at work: %w", errBadHeader)
	}
	return err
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
