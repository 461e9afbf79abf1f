package postgres

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
)

func together(t *testing.T, n int, fn func(i int) error) {
	t.Helper()
	var wg sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		wg.Go(func() { errs[i] = fn(i) })
	}
	wg.Wait()
	must(t, errors.Join(errs...))
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func TestConcurrentFirstStarts(t *testing.T) {
	t.Parallel()
	// Under this default, a process would not see what it had waited for.
	url := servicetest.Database(t) + "&default_transaction_isolation=serializable"
	together(t, 12, func(i int) error {
		db, err := Open(t.Context(), url)
		if err != nil {
			return err
		}
		return errors.Join(submit(t.Context(), db, "t", fmt.Sprint(i)), db.Close())
	})
	if n, err := mustOpen(t, url).Backlog(t.Context()); n != 12 {
		t.Fatalf("got %d runs (%v), want 12", n, err)
	}
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	url, ctx := servicetest.Database(t), t.Context()
	db := mustOpen(t, url)
	const second = `ALTER TABLE deepgraph_threads ADD COLUMN extra integer`
	wantText(t, db.migrate(ctx, []string{format1, format2, second, `SELECT 1/0`}), "division by zero")
	mustOpen(t, url) // none of that was kept

	together(t, 8, func(int) error { return db.migrate(ctx, []string{format1, format2, second}) })
	_, err := Open(ctx, url)
	wantErr(t, err, checkpoint.ErrNewerFormat)
	_, err = OpenReadOnly(ctx, url)
	wantErr(t, err, checkpoint.ErrNewerFormat)

	servicetest.Exec(t, url, `DELETE FROM deepgraph_format`)
	_, err = Open(ctx, url)
	wantErr(t, err, checkpoint.ErrCorrupt)
}

func TestUpgradeFromFormat1(t *testing.T) {
	t.Parallel()
	server, ctx := servicetest.Database(t), t.Context()
	servicetest.Exec(t, server, format1+`UPDATE deepgraph_format SET version = 1;
		INSERT INTO deepgraph_threads (id, status, created, updated) VALUES ('t', 'paused', now(), now())`)
	limited := role(t, server, "SELECT, INSERT, UPDATE, DELETE")

	reader, err := OpenReadOnly(ctx, limited)
	must(t, err)
	defer func() { must(t, reader.Close()) }()
	_, err = reader.Thread(ctx, "t")
	must(t, err)
	_, err = reader.Message(ctx, "t", "a")
	wantErr(t, err, checkpoint.ErrNotFound)
	wantListed(t, reader.Messages(ctx, "t", ""), 0)
	wantListed(t, reader.Messages(ctx, "t", "task"), 0)
	wantListed(t, reader.Due(ctx), 0)
	_, err = Open(ctx, limited)
	wantText(t, err, "open it once as their owner")

	mustOpen(t, server)
	db := mustOpen(t, limited)
	must(t, submit(ctx, db, "t", "r"))
	must(t, db.register(1, [][]byte{[]byte("t")}, nil))
	must(t, post(ctx, db, "t", letter("a", 10)))
	wantListed(t, reader.Due(ctx), 1)
}

func TestSchemasAreSeparate(t *testing.T) {
	t.Parallel()
	url := servicetest.Database(t)
	_, err := Open(t.Context(), url+"&search_path=a")
	wantText(t, err, "create the schema")

	servicetest.Exec(t, url, `CREATE SCHEMA a`)
	for _, url := range []string{url, url + "&search_path=a"} {
		must(t, hold(t, mustOpen(t, url), "t", plain).Write(t.Context(), record(1)))
	}
}

func TestReadOnly(t *testing.T) {
	t.Parallel()
	server, ctx := servicetest.Database(t), t.Context()
	_, err := OpenReadOnly(ctx, server)
	wantErr(t, err, checkpoint.ErrNotFound)
	_, err = Open(ctx, server+"&default_transaction_read_only=on")
	wantErr(t, err, checkpoint.ErrReadOnly)
	must(t, submit(ctx, mustOpen(t, server), "t", "r"))

	reader, err := OpenReadOnly(ctx, server)
	must(t, err)
	defer func() { must(t, reader.Close()) }()
	for _, db := range []*DB{reader, mustOpen(t, server+"&default_transaction_read_only=on"), mustOpen(t, role(t, server, "SELECT"))} {
		_, err := db.Thread(ctx, "t")
		must(t, err)
		wantErr(t, claimErr(t, db, "t"), checkpoint.ErrReadOnly)
		wantErr(t, submit(ctx, db, "t", "s"), checkpoint.ErrReadOnly)
	}
}

func TestRoleThatCannotCreate(t *testing.T) {
	t.Parallel()
	server := servicetest.Database(t)
	mustOpen(t, server)
	db := mustOpen(t, role(t, server, "SELECT, INSERT, UPDATE, DELETE"))
	must(t, hold(t, db, "t", plain).Write(t.Context(), record(1)))
	must(t, submit(t.Context(), db, "t", "r"))
}

// role returns the URL of a new role with these rights on the tables.
func role(t *testing.T, server, rights string) string {
	name := "role_" + strings.ToLower(rand.Text())
	servicetest.Exec(t, server, fmt.Sprintf(`CREATE ROLE %[1]s LOGIN PASSWORD 'a@b/c?d'; GRANT %s ON ALL TABLES IN SCHEMA public TO %[1]s`, name, rights))
	t.Cleanup(func() { servicetest.Exec(t, server, fmt.Sprintf(`DROP OWNED BY %[1]s; DROP ROLE %[1]s`, name)) })
	u, err := url.Parse(server)
	must(t, err)
	u.User = url.UserPassword(name, "a@b/c?d")
	return u.String()
}

func TestOtherEncoding(t *testing.T) {
	t.Parallel()
	server := servicetest.Database(t)
	u, err := url.Parse(server)
	must(t, err)
	u.Path += "_latin"
	servicetest.Exec(t, server, `CREATE DATABASE `+u.Path[1:]+` ENCODING 'LATIN1' TEMPLATE template0`)
	defer servicetest.Exec(t, server, `DROP DATABASE `+u.Path[1:]+` WITH (FORCE)`)
	_, err = Open(t.Context(), u.String())
	wantText(t, err, "ENCODING 'UTF8'")
}

func TestCommitsAreSynchronous(t *testing.T) {
	t.Parallel()
	url := servicetest.Database(t)
	for given, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		if got := value[string](t, mustOpen(t, url+"&synchronous_commit="+given), `SHOW synchronous_commit`); got != want {
			t.Errorf("synchronous_commit=%s became %s, want %s", given, got, want)
		}
	}
}
