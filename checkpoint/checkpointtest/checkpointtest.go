// Package checkpointtest checks that a [checkpoint.Saver] keeps the contract,
// and those of [checkpoint.RunSaver], [checkpoint.InboxSaver] and
// [checkpoint.StoreSaver] if it is one.
//
// Call [Run] from one test, preferably under the race detector. Some cases count
// the process's allocations, so that test should not be a parallel one.
package checkpointtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A Config says how to make the savers under test.
type Config struct {
	// New returns a saver with no threads and no tokens, and arranges its
	// cleanup. It is called for each case, and is required.
	New func(t testing.TB) checkpoint.Saver

	// Reopen ends s as the death of its process would, without releasing its
	// claims, and returns a new saver on the same storage. If it is nil, the
	// cases on durability are skipped.
	Reopen func(t testing.TB, s checkpoint.Saver) checkpoint.Saver

	// Damage makes the thread's stored head unreadable. If it is nil, the case
	// on damage is skipped.
	Damage func(t testing.TB, s checkpoint.Saver, thread string)

	// DamageMessage does the same to a message's data.
	DamageMessage func(t testing.TB, s checkpoint.Saver, thread, key string)

	// DamageItem does the same to an item's data.
	DamageItem func(t testing.TB, s checkpoint.Saver, at checkpoint.Address)

	// CountItems returns how many items take up space, expired or not. If it is
	// nil, the case on reclaiming space is skipped.
	CountItems func(t testing.TB, s checkpoint.Saver) int
}

// Run runs each case as a subtest of t.
func Run(t *testing.T, config Config) {
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t.Run(name, func(t *testing.T) { runCase(t, config, name) })
	}
}

var cases = map[string]func(*env){
	"Aliasing":          testAliasing,
	"Atomic":            testAtomic,
	"AtomicToReaders":   testAtomicToReaders,
	"Claim":             testClaim,
	"ClaimRace":         testClaimRace,
	"ConcurrentThreads": testConcurrentThreads,
	"ConcurrentWrites":  testConcurrentWrites,
	"Context":           testContext,
	"DamagedHead":       testDamagedHead,
	"Delete":            testDelete,
	"Durable":           testDurable,
	"EmptyBatch":        testEmptyBatch,
	"FieldOrder":        testFieldOrder,
	"Head":              testHead,
	"LargeRecord":       testLargeRecord,
	"Missing":           testMissing,
	"Names":             testNames,
	"Order":             testOrder,
	"Query":             testQuery,
	"QueryCost":         testQueryCost,
	"QueryOrder":        testQueryOrder,
	"Random":            testRandom,
	"Read":              testRead,
	"ReadIsLazy":        testReadIsLazy,
	"ReadWhileWriting":  testReadWhileWriting,
	"ReleaseRace":       testReleaseRace,
	"Takeover":          testTakeover,
	"TakeoverRace":      testTakeoverRace,
	"Times":             testTimes,
	"Truncate":          testTruncate,

	// These are skipped unless the saver is a RunSaver.
	"Agenda":           testAgenda,
	"AmendAtomic":      testAmendAtomic,
	"AmendFenceRace":   testAmendFenceRace,
	"AmendFencing":     testAmendFencing,
	"AmendHead":        testAmendHead,
	"AmendOrder":       testAmendOrder,
	"AmendRelease":     testAmendRelease,
	"ConcurrentAmends": testConcurrentAmends,
	"FailingPlans":     testFailingPlans,
	"RunAliasing":      testRunAliasing,
	"RunContext":       testRunContext,
	"RunDelete":        testRunDelete,
	"RunNames":         testRunNames,
	"RunSeq":           testRunSeq,
	"RunStages":        testRunStages,
	"RunsAreLazy":      testRunsAreLazy,
	"RunsCost":         testRunsCost,
	"RunsDurable":      testRunsDurable,
	"RunsOrder":        testRunsOrder,
	"RunsRandom":       testRunsRandom,
	"Watch":            testWatch,

	// These are skipped unless the saver is an InboxSaver.
	"Asleep":          testAsleep,
	"AsleepCost":      testAsleepCost,
	"ConcurrentPosts": testConcurrentPosts,
	"DamagedMessage":  testDamagedMessage,
	"InboxAliasing":   testInboxAliasing,
	"InboxAtomic":     testInboxAtomic,
	"InboxContext":    testInboxContext,
	"InboxCost":       testInboxCost,
	"InboxDelete":     testInboxDelete,
	"InboxDurable":    testInboxDurable,
	"InboxFencing":    testInboxFencing,
	"InboxHead":       testInboxHead,
	"InboxNames":      testInboxNames,
	"InboxOrder":      testInboxOrder,
	"InboxRandom":     testInboxRandom,
	"InboxShown":      testInboxShown,
	"InboxTimes":      testInboxTimes,
	"InboxWatch":      testInboxWatch,
	"LargeMessage":    testLargeMessage,
	"MessagesAreLazy": testMessagesAreLazy,
	"Owners":          testOwners,
	"OwnersCost":      testOwnersCost,
	"Parked":          testParked,
	"ParkedCost":      testParkedCost,
	"Post":            testPost,

	// These are skipped unless the saver is a StoreSaver.
	"ConcurrentSwaps": testConcurrentSwaps,
	"DamagedItem":     testDamagedItem,
	"Erase":           testErase,
	"Expiry":          testExpiry,
	"ItemAliasing":    testItemAliasing,
	"ItemContext":     testItemContext,
	"ItemOrder":       testItemOrder,
	"ItemsAreLazy":    testItemsAreLazy,
	"ItemsDurable":    testItemsDurable,
	"LargeItem":       testLargeItem,
	"Prefixes":        testPrefixes,
	"Receipt":         testReceipt,
	"ReceiptRace":     testReceiptRace,
	"Reclaim":         testReclaim,
	"Swap":            testSwap,
}

func runCase(t testing.TB, config Config, name string) {
	// The limit only turns a saver's deadlock into a failure.
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cases[name](&env{t, ctx, config, config.New(t)})
}

// An env is one case's test and saver. Its methods fail the test on an error.
type env struct {
	testing.TB
	ctx    context.Context
	config Config
	saver  checkpoint.Saver
}

type (
	batch = checkpoint.Batch
	meta  = map[string]string
)

var (
	plain checkpoint.Token
	epoch = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
)

func token(generation, attempt uint64) checkpoint.Token {
	return checkpoint.Token{Generation: generation, Attempt: attempt}
}

// records returns records whose data follows from their log and Seq.
func records(log string, seqs ...uint64) []checkpoint.Record {
	var rs []checkpoint.Record
	for _, seq := range seqs {
		rs = append(rs, checkpoint.Record{Log: log, Seq: seq, Data: fmt.Appendf(nil, "%s#%d", log, seq)})
	}
	return rs
}

// count returns the numbers from first to last, up or down.
func count(first, last uint64) []uint64 {
	var seqs []uint64
	for seq := min(first, last); seq <= max(first, last); seq++ {
		seqs = append(seqs, seq)
	}
	if first > last {
		slices.Reverse(seqs)
	}
	return seqs
}

func (e *env) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatalf("unexpected error: %v", err)
	}
}

func (e *env) wantErr(what string, err, want error) {
	e.Helper()
	if !errors.Is(err, want) {
		e.Fatalf("%s: got error %v, want %v", what, err, want)
	}
}

func (e *env) claim(thread string, token checkpoint.Token) checkpoint.Claim {
	e.Helper()
	c, err := e.saver.Claim(e.ctx, thread, token)
	e.must(err)
	e.Cleanup(func() { _ = c.Release(context.Background()) }) // The saver may be closed by now.
	return c
}

func (e *env) refused(thread string, token checkpoint.Token, want error) {
	e.Helper()
	_, err := e.saver.Claim(e.ctx, thread, token)
	e.wantErr(fmt.Sprintf("Claim(%q, %v)", thread, token), err, want)
}

// write applies batches under a claim of their own.
func (e *env) write(thread string, batches ...batch) {
	e.Helper()
	c := e.claim(thread, plain)
	for _, b := range batches {
		e.must(c.Write(e.ctx, b))
	}
	e.must(c.Release(e.ctx))
}

func (e *env) head(thread string) checkpoint.Thread {
	e.Helper()
	t, err := e.saver.Thread(e.ctx, thread)
	e.must(err)
	return t
}

func (e *env) read(thread, log string, upTo uint64) (rs []checkpoint.Record) {
	e.Helper()
	for r, err := range e.saver.Read(e.ctx, thread, log, upTo) {
		e.must(err)
		rs = append(rs, r)
	}
	return rs
}

func (e *env) list(q checkpoint.Query) (heads []checkpoint.Thread) {
	e.Helper()
	for t, err := range e.saver.Threads(e.ctx, q) {
		e.must(err)
		heads = append(heads, t)
	}
	return heads
}

func (e *env) wantHead(want checkpoint.Thread) {
	e.Helper()
	e.sameHead(e.head(want.ID), want)
}

func (e *env) sameHead(got, want checkpoint.Thread) {
	e.Helper()
	if got.ID != want.ID || got.Status != want.Status || got.Asleep != want.Asleep || got.Seq != want.Seq ||
		!got.Created.Equal(want.Created) || !got.Updated.Equal(want.Updated) ||
		!maps.Equal(got.Metadata, want.Metadata) || !bytes.Equal(got.Data, want.Data) {
		e.Fatalf("got head %+v, want %+v", got, want)
	}
}

// wantLog checks a whole log, newest first, that was made by records.
func (e *env) wantLog(thread, log string, seqs ...uint64) {
	e.Helper()
	e.sameRecords(e.read(thread, log, 0), records(log, seqs...))
}

func (e *env) sameRecords(got, want []checkpoint.Record) {
	e.Helper()
	for i := range min(len(got), len(want)) {
		if g, w := got[i], want[i]; g.Log != w.Log || g.Seq != w.Seq || !bytes.Equal(g.Data, w.Data) {
			e.Fatalf("record %d: got {%q %d %.40q}, want {%q %d %.40q}", i, g.Log, g.Seq, g.Data, w.Log, w.Seq, w.Data)
		}
	}
	if len(got) != len(want) {
		e.Fatalf("got %d records, want %d", len(got), len(want))
	}
}

func (e *env) wantLogs(thread string, want ...string) {
	e.Helper()
	got, err := e.saver.Logs(e.ctx, thread)
	e.must(err)
	if !slices.Equal(got, want) {
		e.Fatalf("Logs(%q) = %q, want %q", thread, got, want)
	}
}

func (e *env) wantList(q checkpoint.Query, want ...string) {
	e.Helper()
	var got []string
	for _, t := range e.list(q) {
		got = append(got, t.ID)
	}
	if !slices.Equal(got, want) {
		e.Fatalf("Threads(%+v) = %q, want %q", q, got, want)
	}
}

func (e *env) wantMissing(thread string) {
	e.Helper()
	_, err := e.saver.Thread(e.ctx, thread)
	e.wantErr(fmt.Sprintf("Thread(%q)", thread), err, checkpoint.ErrNotFound)
	e.wantLogs(thread)
	e.wantLog(thread, "")
}

// allocated returns the bytes that fn allocates, in the quietest of a few runs.
func allocated(fn func()) uint64 {
	var runs []uint64
	for range 5 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		fn()
		runtime.ReadMemStats(&after)
		runs = append(runs, after.TotalAlloc-before.TotalAlloc)
	}
	return slices.Min(runs)
}
