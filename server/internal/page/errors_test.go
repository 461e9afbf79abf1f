package page

import "testing"

func TestAStoredErrorLosesTheDatabasesName(t *testing.T) {
	for stored, want := range map[string]string{
		`node "save": /srv/runs.db: thread "t": the storage is full; make room in /srv`:    "the server's storage is full",
		`node "save": postgres://db.example:5432/shop: thread "t": the database is closed`: `thread "t": the database is closed`,
		`node "ship": the carrier refused the parcel`:                                      `node "ship": the carrier refused the parcel`,
	} {
		if got := plainWords(stored); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", stored, got, want)
		}
	}
}
