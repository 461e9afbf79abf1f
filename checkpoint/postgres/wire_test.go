package postgres

import (
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
)

// A wire lies between a DB and its server, and watches the first connection,
// which is the pool's only one.
type wire struct {
	url     string
	trips   atomic.Int64
	loseOne atomic.Bool // cut it in place of the next answer

	// slow holds up the next long message part-way, for longer than the server
	// waits for a frozen process.
	slow atomic.Bool
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func newWire(t *testing.T, server string) *wire {
	u, err := url.Parse(server)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var wg sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		wg.Wait()
	})
	target := u.Host
	u.Host = listener.Addr().String()
	w := &wire{url: u.String() + "&pool_max_conns=1"}
	wg.Go(func() {
		for watched := w; ; watched = new(wire) {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() { watched.carry(client, target) })
		}
	})
	return w
}

func (w *wire) carry(client net.Conn, target string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	var asked atomic.Bool
	go func() {
		defer func() { _ = server.Close() }()
		_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
			asked.Store(true)
			if len(b) > 16<<10 && w.slow.Swap(false) {
				defer time.Sleep(6 * time.Second)
			}
			return server.Write(b)
		}), client)
	}()
	_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
		if w.loseOne.Swap(false) {
			return 0, io.ErrClosedPipe
		}
		if asked.Swap(false) {
			w.trips.Add(1)
		}
		return client.Write(b)
	}), server)
}

func TestRoundTrips(t *testing.T) {
	t.Parallel()
	w := newWire(t, servicetest.Database(t))
	db, ctx := mustOpen(t, w.url), t.Context()
	c := hold(t, db, "t", plain)
	for name, batch := range map[string]func(uint64) checkpoint.Batch{
		"a write": func(seq uint64) checkpoint.Batch {
			b := record(seq)
			b.Status, b.Metadata, b.Truncate = checkpoint.Paused, map[string]string{"k": "v"}, map[string]uint64{"old": 0}
			return b
		},
		"a check": func(uint64) checkpoint.Batch { return checkpoint.Batch{} },
	} {
		// The first prepares the statement, and one after a pause pings.
		fewest := int64(99)
		for seq := range uint64(4) {
			before := w.trips.Load()
			must(t, c.Write(ctx, batch(seq+1)))
			fewest = min(fewest, w.trips.Load()-before)
		}
		if fewest != 1 {
			t.Errorf("%s took %d round trips", name, fewest)
		}
	}
}

// The server granted a claim that its caller never heard of.
func TestUnansweredClaimIsFreed(t *testing.T) {
	t.Parallel()
	server := servicetest.Database(t)
	w := newWire(t, server)
	db, other := mustOpen(t, w.url), mustOpen(t, server)
	kept := hold(t, db, "kept", plain)

	w.loseOne.Store(true)
	wantErr(t, claimErr(t, db, "t"), checkpoint.ErrUnavailable)
	until(t, checkpoint.ErrClaimed, func() error { return claimErr(t, other, "t") })
	must(t, kept.Write(t.Context(), record(1)))
	wantErr(t, claimErr(t, other, "kept"), checkpoint.ErrClaimed)
}

// The server counts the time that a statement takes to arrive as idle.
func TestLargeAmendmentOverASlowLink(t *testing.T) {
	t.Parallel()
	w := newWire(t, servicetest.Database(t))
	db := mustOpen(t, w.url)
	w.slow.Store(true)
	must(t, db.Amend(t.Context(), "t", nil, func(checkpoint.Agenda) (a checkpoint.Amendment, _ error) {
		a.Batch.Append = []checkpoint.Record{{Seq: 1, Data: make([]byte, 4<<20)}}
		return a, nil
	}))
	if w.slow.Load() {
		t.Error("nothing was held up")
	}
	if limit := value[string](t, db, `SHOW idle_in_transaction_session_timeout`); limit != "5s" {
		t.Errorf("the next transaction may idle for %s", limit)
	}
}
