//go:build linux

package postgres

import (
	"errors"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/checkpointtest"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
)

func TestContractBehindPgBouncerInSessionMode(t *testing.T) {
	pooled := servicetest.StartPgBouncer(t, "pool_mode = session")
	var url string
	checkpointtest.Run(t, checkpointtest.Config{
		New: func(t testing.TB) checkpoint.Saver {
			direct := servicetest.Database(t)
			servicetest.Exec(t, direct, `CREATE SCHEMA "My Agents"`)
			url = pooled(direct) + "&search_path=%22My%20Agents%22"
			db := mustOpen(t, url)
			servicetest.Exec(t, direct, `SELECT FROM "My Agents".deepgraph_threads`)
			return db
		},
		Reopen: func(t testing.TB, s checkpoint.Saver) checkpoint.Saver {
			must(t, s.(*DB).Close())
			return mustOpen(t, url)
		},
	})
}

func TestAClaimBehindPgBouncerGoesWithItsConnection(t *testing.T) {
	url := servicetest.StartPgBouncer(t, "pool_mode = session")(servicetest.Database(t))
	first := mustOpen(t, url)
	second := mustOpen(t, url)
	changed := second.Watch(t.Context(), "t")
	hold(t, first, "t", plain)
	_, err := second.Claim(t.Context(), "t", plain)
	wantErr(t, err, checkpoint.ErrClaimed)
	must(t, submit(t.Context(), first, "t", "r"))
	<-changed

	// The lock on the connection keeps the first from connecting again, as a dead process would not.
	first.owner.connLock <- struct{}{}
	defer func() { <-first.owner.connLock }()
	must(t, first.owner.conn.PgConn().Conn().Close())
	for err != nil && t.Context().Err() == nil {
		wantErr(t, err, checkpoint.ErrClaimed)
		_, err = second.Claim(t.Context(), "t", plain)
	}
}

func TestPgBouncerThatSharesSessionsIsRefused(t *testing.T) {
	for _, settings := range []string{
		"pool_mode = transaction",
		"pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 5",
		"pool_mode = transaction\ndefault_pool_size = 1",
		"pool_mode = statement",
	} {
		direct := servicetest.Database(t)
		_, err := Open(t.Context(), servicetest.StartPgBouncer(t, settings)(direct))
		if err == nil || errors.Is(err, checkpoint.ErrUnavailable) || !strings.Contains(err.Error(), "pool_mode = session") {
			t.Errorf("with %q, Open gives %v", settings, err)
		}
		_, err = OpenReadOnly(t.Context(), direct)
		wantErr(t, err, checkpoint.ErrNotFound)
	}
}
