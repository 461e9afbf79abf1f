package postgres

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
)

func wantNoPassword(t *testing.T, err error, password string) {
	t.Helper()
	if text := fmt.Sprintf("%v %+v %#v", err, err, err); err == nil || strings.Contains(text, password) {
		t.Errorf("want an error without %q, got %s", password, text)
	}
}

func TestBadURLKeepsItsPassword(t *testing.T) {
	for url, want := range map[string]string{
		"":                                                  "must start with",
		"host=127.0.0.1 password=s3cret":                    "must start with",
		"mysql://u:s3cret@127.0.0.1/db":                     "must start with",
		"postgres://u:a@s3cret@127.0.0.1/db":                "%40",
		"postgres://u:1/s3cret@127.0.0.1/db":                "%2F",
		"postgres://u:1?s3cret@127.0.0.1/db":                "%3F",
		"postgres://127.0.0.1?password=a@s3cret":            "%40",
		"postgres://u:s3cret%zz@127.0.0.1/db":               "percent-encoded",
		"postgres://u:s3cret":                               "port",
		"postgres://127.0.0.1/db?password=a&s3cret":         "percent-encoded",
		"postgres://u:s3cret@127.0.0.1/db?sslmode=nope":     "TLS",
		"postgres://u:s3cret@127.0.0.1/db?pool_max_conns=0": "pool_max_conns",
		"postgres://u:s3cret@127.0.0.1/db?sslmode=verify-full&sslrootcert=missing.pem": "missing.pem",
	} {
		_, err := parseURL(url)
		wantErr(t, err, ErrURL)
		wantText(t, err, want)
		wantNoPassword(t, err, "s3cret")
	}
}

// Trying again would not help with these.
func TestRefusalIsNotAnOutage(t *testing.T) {
	t.Parallel()
	server := servicetest.Database(t)
	for want, change := range map[string]func(*url.URL){
		"authentication failed": func(u *url.URL) { u.User = url.UserPassword(u.User.Username(), "s3cret") },
		"does not exist":        func(u *url.URL) { u.Path += "_missing" },
	} {
		for _, mode := range []string{"disable", "prefer"} {
			u, err := url.Parse(strings.Replace(server, "sslmode=disable", "sslmode="+mode, 1))
			must(t, err)
			change(u)
			password, _ := u.User.Password()
			_, err = Open(t.Context(), u.String())
			wantText(t, err, want)
			wantNoPassword(t, err, password)
			if errors.Is(err, checkpoint.ErrUnavailable) {
				t.Errorf("%v is taken for an outage", err)
			}
		}
	}
}

// A trigger raises each code, at the end of a write.
func TestServerErrors(t *testing.T) {
	t.Parallel()
	url, ctx := servicetest.Database(t), t.Context()
	db := mustOpen(t, url)
	c := hold(t, db, "t", plain)
	servicetest.Exec(t, url, `
		CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no' USING ERRCODE = NEW.status; END $$;
		CREATE TRIGGER fail BEFORE INSERT ON deepgraph_threads FOR EACH ROW WHEN (NEW.status <> 'done') EXECUTE FUNCTION fail()`)
	for code, want := range map[checkpoint.Status]error{
		"disk_full":                 checkpoint.ErrFull,
		"read_only_sql_transaction": checkpoint.ErrReadOnly,
		"data_corrupted":            checkpoint.ErrCorrupt,
		"too_many_connections":      checkpoint.ErrUnavailable,
		"deadlock_detected":         checkpoint.ErrUnavailable,
		"query_canceled":            checkpoint.ErrUnavailable,
	} {
		b := record(1)
		b.Status = code
		wantErr(t, c.Write(ctx, b), want)
	}
	must(t, c.Write(ctx, record(1))) // none of them stored its record
}

// The server has room for the owner's connection and one of the pool's.
func TestPoolMakesDoWithTheConnectionsThatItHas(t *testing.T) {
	t.Parallel()
	server := servicetest.Database(t)
	mustOpen(t, server)
	limited := role(t, server, "SELECT, INSERT, UPDATE, DELETE")
	u, err := url.Parse(limited)
	must(t, err)
	servicetest.Exec(t, server, `ALTER ROLE `+u.User.Username()+` CONNECTION LIMIT 2`)
	db := mustOpen(t, limited)
	claims := make([]checkpoint.Claim, 8)
	for i := range claims {
		claims[i] = hold(t, db, fmt.Sprint(i), plain)
	}
	var wg sync.WaitGroup
	for _, c := range claims {
		wg.Go(func() {
			for seq := range uint64(5) {
				if err := c.Write(t.Context(), record(seq+1)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}
