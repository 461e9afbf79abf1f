package bolt

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

var flips = flag.Int("flips", 300, "how many damaged files TestFlippedByte tries")

func TestDamagedRecord(t *testing.T) {
	for name, c := range map[string]struct {
		bucket, key []byte
		at          int
		passable    bool // the records before it can be reached
	}{
		"data":  {bucketRecords, recordKey(3), -1, true},
		"chunk": {bucketChunks, chunkKey(3, 1), 0, true},
		"link":  {bucketRecords, recordKey(3), 10, false},
	} {
		t.Run(name, func(t *testing.T) {
			db, size := open(t, tempPath(t)), 100
			if name == "chunk" {
				size = 2 * chunkSize
			}
			write(t, db, "t", appending(1, 5, size))
			write(t, db, "u", appending(1, 5, size))
			flip(t, db, c.bucket, c.key, c.at)

			n, err := readAll(t, db, "t", 0)
			wantErr(t, err, checkpoint.ErrCorrupt)
			if n != 2 {
				t.Errorf("read %d records before the damage, want 2", n)
			}
			if n, err := readAll(t, db, "t", 2); c.passable && (n != 2 || err != nil) {
				t.Errorf("read %d records behind the damage, and error %v", n, err)
			}
			write(t, db, "t", appending(6, 5, size))
			write(t, db, "t", checkpoint.Batch{Delete: true})
			wantRecords(t, db, "t", 0)
			wantRecords(t, db, "u", 5)
		})
	}
}

func TestDamagedRun(t *testing.T) {
	runs := runTable{thread: "t"}
	open, ended := runs.key(slot{checkpoint.Open, 1}), runs.key(slot{checkpoint.Ended, 3})
	for name, c := range map[string]struct {
		bucket, key []byte
		at          int
		id          string
	}{
		"open":       {bucketThreads, open, -1, "0"},
		"open key":   {bucketThreads, open, 0, "0"},
		"ended":      {bucketRuns, ended, -1, "2"},
		"ended key":  {bucketRuns, ended, 0, "2"},
		"name":       {bucketRuns, runs.nameKey("1"), -1, "1"},
		"name's key": {bucketRuns, runs.nameKey("1"), 0, "1"},
	} {
		t.Run(name, func(t *testing.T) {
			db := openUnsynced(t, tempPath(t))
			addRuns(t, db, "t", 3)
			addRuns(t, db, "u", 3)
			flip(t, db, c.bucket, c.key, c.at)
			_, err := db.Run(ctx, "t", c.id)
			wantErr(t, err, checkpoint.ErrCorrupt)
			// A plan still sees the open run, if need be without its data.
			check(t, db.Amend(ctx, "t", nil, func(a checkpoint.Agenda) (checkpoint.Amendment, error) {
				if len(a.Open) != 1 || a.Open[0].ID != "0" || (a.Open[0].Data == nil) != (c.id == "0") {
					t.Errorf("the agenda has %+v", a.Open)
				}
				return checkpoint.Amendment{}, nil
			}))
			check(t, publish(db, "u"))

			write(t, db, "t", checkpoint.Batch{Delete: true})
			left, err := listRuns(db, checkpoint.RunQuery{})
			backlog, backlogErr := db.Backlog(ctx)
			check(t, errors.Join(err, backlogErr))
			if len(left) != 3 || backlog != 1 {
				t.Errorf("deleting the thread left %d runs and a backlog of %d, want 3 and 1", len(left), backlog)
			}
		})
	}
}

func TestListingGoesPastADamagedRun(t *testing.T) {
	db := openUnsynced(t, tempPath(t))
	addRuns(t, db, "t", 1)
	addRuns(t, db, "u", 1)
	flip(t, db, bucketThreads, runTable{thread: "u"}.key(slot{checkpoint.Open, 2}), -1)
	var threads []string
	var errs error
	for r, err := range db.Runs(ctx, checkpoint.RunQuery{Stage: checkpoint.Open}) {
		threads, errs = append(threads, r.Thread), errors.Join(errs, err)
	}
	wantErr(t, errs, checkpoint.ErrCorrupt)
	if len(threads) != 2 || threads[1] != "t" {
		t.Errorf("listed %q, want an error and then t's run", threads)
	}
}

// Even with checksums to match, a link leads neither forward nor to another log.
func TestLinksStayInTheirLog(t *testing.T) {
	for name, prev := range map[string]uint64{"another thread": 1, "another log": 2, "itself": 3, "forward": 4} {
		t.Run(name, func(t *testing.T) {
			db := open(t, tempPath(t))
			write(t, db, "u", appending(1, 1, 10))
			write(t, db, "t", checkpoint.Batch{Append: []checkpoint.Record{{Log: "other", Seq: 1}}})
			write(t, db, "t", appending(2, 2, 10))
			check(t, db.update(func(tx *bbolt.Tx) error {
				return openLog(tx, "t", "").store(link{key: 3, seq: 2, n: 1, prev: prev}, noise(2, 10))
			}))
			n, err := readAll(t, db, "t", 0)
			wantErr(t, err, checkpoint.ErrCorrupt)
			if n > 2 {
				t.Errorf("read %d records of 2", n)
			}
			write(t, db, "t", checkpoint.Batch{Delete: true})
			wantRecords(t, db, "u", 1)
		})
	}
}

// A sample is a file with every kind of page, and what it holds.
type sample struct {
	path     string
	file     []byte // without the slack at its end
	pageSize int
	heads    []checkpoint.Thread
	runs     map[checkpoint.RunQuery][]checkpoint.Run
	messages []checkpoint.Message // These are thread-1's. Their keys and their times are in the same order.
	due      []checkpoint.Message
}

const sampleRecords = 4

func newSample(t *testing.T, threads int) sample {
	db := openUnsynced(t, tempPath(t))
	for seq := range uint64(sampleRecords) {
		for i := range threads {
			b := appending(seq+1, 1, 100+i*37%900)
			if i == 0 && seq == 1 {
				b = appending(seq+1, 1, chunkSize+1)
			}
			b.Status, b.Data, b.Metadata = checkpoint.Paused, headData, map[string]string{"k": "v"}
			write(t, db, fmt.Sprint("thread-", i), b)
		}
	}
	heads, err := listAll(db, checkpoint.Query{})
	check(t, err)
	for i := range min(threads, 4) {
		addRuns(t, db, fmt.Sprint("thread-", i), 3)
		write(t, db, fmt.Sprint("thread-", i), posting(letter("a", 10), letter("b", 100+i%2*chunkSize)))
	}
	messages, err := collect(db.Messages(ctx, "thread-1", ""))
	check(t, err)
	due, err := collect(db.Due(ctx))
	check(t, err)
	runs := map[checkpoint.RunQuery][]checkpoint.Run{{}: nil, {Stage: checkpoint.Open}: nil, {Thread: "thread-1"}: nil, {OldestFirst: true}: nil}
	for q := range runs {
		runs[q], err = listRuns(db, q)
		check(t, err)
	}
	size := bytesInUse(t, db)
	check(t, db.Close())
	return sample{db.path, readFile(t, db.path)[:size], db.pageSize, heads, runs, messages, due}
}

// intact returns how many threads read back whole. The rest must give
// ErrCorrupt; silent is one that was missing or short instead.
func (s sample) intact(t *testing.T, db *DB) (n int, silent error) {
	t.Helper()
	note := func(err error, right bool, what string) bool {
		t.Helper()
		switch {
		case errors.Is(err, checkpoint.ErrCorrupt):
		case err != nil && !errors.Is(err, checkpoint.ErrNotFound):
			t.Fatalf("%s: untyped error %v", what, err)
		case !right:
			silent = fmt.Errorf("%s is wrong, with error %w", what, err)
		}
		return err == nil && right
	}
	for _, want := range s.heads {
		head, err := db.Thread(ctx, want.ID)
		ok := note(err, reflect.DeepEqual(head, want), "head of "+want.ID)
		logs, err := db.Logs(ctx, want.ID)
		ok = note(err, len(logs) == 1 && logs[0] == "", "logs of "+want.ID) && ok
		records, err := readAll(t, db, want.ID, 0)
		if note(err, records == sampleRecords, "log of "+want.ID) && ok {
			n++
		}
	}
	for _, status := range []checkpoint.Status{allList, checkpoint.Paused} {
		heads, err := listAll(db, checkpoint.Query{Status: status})
		note(err, reflect.DeepEqual(heads, s.heads), "list")
	}
	for q, want := range s.runs {
		runs, err := listRuns(db, q)
		note(err, reflect.DeepEqual(runs, want), "list of runs")
	}
	for _, want := range s.runs[checkpoint.RunQuery{}] {
		r, err := db.Run(ctx, want.Thread, want.ID)
		note(err, reflect.DeepEqual(r, want), "a run of "+want.Thread)
	}
	for _, to := range []string{"", "task"} {
		messages, err := collect(db.Messages(ctx, "thread-1", to))
		note(err, reflect.DeepEqual(messages, s.messages), "list of messages")
	}
	for _, want := range s.messages {
		m, err := db.Message(ctx, want.Thread, want.Key)
		note(err, reflect.DeepEqual(m, want), "message "+want.Key)
	}
	due, err := collect(db.Due(ctx))
	note(err, reflect.DeepEqual(due, s.due), "list of due messages")
	backlog, err := db.Backlog(ctx)
	note(err, backlog == len(s.runs[checkpoint.RunQuery{Stage: checkpoint.Open}]), "backlog")
	return n, silent
}

// try uses a damaged copy of the sample as a program would, and returns how
// many threads it could read. Either Open or Claim reports the damage and the
// file stays as it is, or no read is silently wrong and writing harms nothing.
func (s sample) try(t *testing.T, file []byte) (readable int, refusal error) {
	t.Helper()
	// Some file systems flush a file that is overwritten, but not a new one.
	check(t, errors.Join(os.Remove(s.path), os.WriteFile(s.path, file, 0o600)))
	typed := func(err error) {
		t.Helper()
		if !errors.Is(err, checkpoint.ErrCorrupt) && !errors.Is(err, ErrNotDatabase) {
			t.Fatalf("untyped error %v", err)
		}
	}
	var silent error
	if db, err := OpenReadOnly(s.path); err != nil {
		typed(err)
	} else {
		readable, silent = s.intact(t, db)
		if _, err := listAll(db, checkpoint.Query{}); silent != nil && err == nil {
			t.Fatalf("listing all threads reports no damage, but %v", silent)
		}
		check(t, db.Close())
	}

	var c checkpoint.Claim
	db, err := Open(s.path)
	if err == nil {
		defer func() { check(t, db.Close()) }()
		db.bolt.NoSync, db.bolt.NoGrowSync = true, true
		c, err = db.Claim(ctx, "new", checkpoint.Token{})
	}
	if err != nil {
		typed(err)
		if !bytes.Equal(readFile(t, s.path), file) {
			t.Fatal("a refused file was written to")
		}
		return readable, err
	}
	check(t, silent)
	for seq := range uint64(4) {
		if err := c.Write(ctx, appending(3*seq+1, 3, 1500)); err != nil {
			typed(err)
			check(t, db.checkUsable()) // our checksums refused it, and not bbolt by panicking
			return readable, nil
		}
	}
	check(t, c.Write(ctx, checkpoint.Batch{Delete: true}))
	check(t, db.survey(allPages).damage)
	if after, silent := s.intact(t, db); after < readable || silent != nil {
		t.Fatalf("writing left %d of %d threads readable: %v", after, readable, silent)
	}
	return readable, nil
}

func TestFlippedByte(t *testing.T) {
	t.Parallel()
	// With few threads, the small buckets lie within the root page.
	for _, threads := range []int{2, 40} {
		t.Run(fmt.Sprint(threads, " threads"), func(t *testing.T) {
			t.Parallel()
			s := newSample(t, threads)
			rng := rand.New(rand.NewPCG(1, uint64(threads)))
			var at, harmed, mostlyReadable int
			var mask byte
			defer func() { t.Logf("%d flips lost something; the last was %#x at %d", harmed, mask, at) }()
			for range *flips / 2 {
				// Favour the start of a page, where its structure is.
				at = rng.IntN(len(s.file)/s.pageSize)*s.pageSize + rng.IntN([]int{16, 128, 512, s.pageSize}[rng.IntN(4)])
				mask = []byte{0xff, 1 << rng.IntN(8)}[rng.IntN(2)]
				file := bytes.Clone(s.file)
				file[at] ^= mask
				if n, _ := s.try(t, file); n < threads {
					harmed++
					if n >= threads/2 {
						mostlyReadable++
					}
				}
			}
			if harmed == 0 || threads > 2 && mostlyReadable < harmed*3/4 {
				t.Errorf("of %d harmful flips, %d left most threads readable", harmed, mostlyReadable)
			}
		})
	}
}

// These are too rare to be met by chance, and the most dangerous.
func TestDamagedStructure(t *testing.T) {
	t.Parallel()
	s := newSample(t, 40)
	db := open(t, s.path)
	var branch, leaf, threads, freelist int
	check(t, db.view(func(tx *bbolt.Tx) error {
		branch = int(tx.Bucket(bucketRecords).Root())
		threads = int(tx.Bucket(bucketThreads).Root())
		for id := 2; id*s.pageSize < len(s.file); id++ {
			if info, _ := tx.Page(id); info.Type == "freelist" {
				freelist = id
			}
		}
		return nil
	}))
	check(t, db.Close())
	page := func(file []byte, id int) []byte { return file[id*s.pageSize:] }
	leaf = int(native.Uint64(page(s.file, branch)[headerSize+elementSize+8:]))

	for name, c := range map[string]struct {
		damage   func(file []byte)
		readable int
	}{
		"a branch leads to itself":     {func(f []byte) { native.PutUint64(page(f, branch)[headerSize+elementSize+8:], uint64(branch)) }, 0},
		"a live page is free":          {func(f []byte) { native.PutUint64(page(f, freelist)[headerSize:], uint64(leaf)) }, 40},
		"a leaf has no end":            {func(f []byte) { native.PutUint32(page(f, leaf)[12:], 1<<31) }, 40},
		"a record passes for a bucket": {func(f []byte) { native.PutUint32(page(f, leaf)[headerSize:], bucketFlag) }, 39},
		"a branch's key is not its child's": {func(f []byte) {
			// Still in order, so only a write would trip over it.
			p := page(f, threads)
			last := p[headerSize+int(native.Uint16(p[10:])-1)*elementSize:]
			last[native.Uint32(last)+native.Uint32(last[4:])-1]--
		}, 40},
		"the sequence is behind": {func(f []byte) {
			// Stale copies of the root page are changed too.
			was := native.AppendUint64(native.AppendUint64(bytes.Clone(bucketRecords), uint64(branch)), 40*sampleRecords)
			copy(f, bytes.ReplaceAll(f, was, native.AppendUint64(bytes.Clone(was[:len(was)-8]), 7)))
		}, 40},
		"the free list has no end": {func(f []byte) {
			native.PutUint16(page(f, freelist)[10:], 0xffff)
			native.PutUint64(page(f, freelist)[headerSize:], 1<<40)
		}, 40},
	} {
		t.Run(name, func(t *testing.T) {
			file := bytes.Clone(s.file)
			c.damage(file)
			n, err := s.try(t, file)
			wantErr(t, err, checkpoint.ErrCorrupt)
			if n != c.readable {
				t.Errorf("%d threads are readable, want %d", n, c.readable)
			}
			wantErr(t, Compact(s.path), checkpoint.ErrCorrupt)
		})
	}
}

// A leaf that has lost entries still has valid checksums on those that are left.
func TestListingReportsHiddenThreads(t *testing.T) {
	t.Parallel()
	s := newSample(t, 200)
	db := open(t, s.path)
	var branch int
	check(t, db.view(func(tx *bbolt.Tx) error {
		branch = int(tx.Bucket(bucketIndex).Root())
		return nil
	}))
	check(t, db.Close())
	leaf := int(native.Uint64(s.file[branch*s.pageSize+headerSize+elementSize+8:]))
	count := s.file[leaf*s.pageSize+10:]
	native.PutUint16(count, native.Uint16(count)-1)
	check(t, os.WriteFile(s.path, s.file, 0o600))

	for _, open := range []func(string) (*DB, error){OpenReadOnly, Open} {
		db, err := open(s.path)
		check(t, err)
		heads, err := listAll(db, checkpoint.Query{})
		check(t, db.Close())
		wantErr(t, err, checkpoint.ErrCorrupt)
		if len(heads) != len(s.heads)-1 {
			t.Errorf("listed %d threads, want all %d that are not hidden", len(heads), len(s.heads)-1)
		}
	}
}

// A false alarm would lock users out of a sound file, so the survey must accept
// whatever splitting and merging pages can make.
func TestSurveyAcceptsChurn(t *testing.T) {
	t.Parallel()
	db := openUnsynced(t, tempPath(t))
	rng := rand.New(rand.NewPCG(3, 4))
	for round := range 40 {
		deleting := []int{10, 50, 100, 0}[round/5%4] // percent
		check(t, db.update(func(tx *bbolt.Tx) (err error) {
			for range 150 {
				b := checkpoint.Batch{Delete: true}
				if rng.IntN(100) >= deleting {
					b.Append = appending(1, rng.IntN(4), rng.IntN(2<<rng.IntN(15))).Append
				}
				// Long ids make the trees deep.
				err = errors.Join(err, applyBatch(tx, fmt.Sprintf("%-250d", rng.IntN(300)), b))
			}
			return err
		}))
		check(t, errors.Join(db.survey(branchPages).damage, db.survey(allPages).damage, db.view(checkSequence)))
	}
}

// bbolt would go back one commit without a word.
func TestDamagedHeader(t *testing.T) {
	s := newSample(t, 2)
	for header := range 2 {
		file := bytes.Clone(s.file)
		file[header*s.pageSize+headerSize+20] ^= 1
		_, err := s.try(t, file)
		wantErr(t, err, checkpoint.ErrCorrupt)

		check(t, Compact(s.path))
		db := open(t, s.path)
		wantRecords(t, db, "thread-0", sampleRecords)
		check(t, db.Close())
	}
}

func TestTruncatedFile(t *testing.T) {
	t.Parallel()
	s := newSample(t, 40)
	for size := 100; size < len(s.file); size += s.pageSize - 100 {
		_, err := s.try(t, s.file[:size])
		wantErr(t, err, checkpoint.ErrCorrupt)
	}

	// What is left is readable if the root is. The small writes move it to
	// the first free pages, below the large record.
	check(t, os.WriteFile(s.path, s.file, 0o600))
	db := openUnsynced(t, s.path)
	write(t, db, "filler", appending(1, 1, 100_000))
	write(t, db, "large", appending(1, 1, 1<<20))
	write(t, db, "filler", checkpoint.Batch{Delete: true})
	for seq := range uint64(3) {
		write(t, db, "large", appending(seq+2, 1, 10))
	}
	size := bytesInUse(t, db)
	check(t, db.Close())
	n, err := s.try(t, readFile(t, s.path)[:size-500_000])
	wantErr(t, err, checkpoint.ErrCorrupt)
	if n != len(s.heads) {
		t.Errorf("%d threads are readable, want all %d", n, len(s.heads))
	}
}

func TestTruncatedWhileOpen(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be truncated")
	}
	for _, pages := range []int{0, 2} {
		db := open(t, tempPath(t))
		c := hold(t, db, "t")
		check(t, c.Write(ctx, appending(1, 100, 1000)))
		backup := readFile(t, db.path)
		check(t, os.Truncate(db.path, int64(pages*db.pageSize)))
		for range 2 { // the first failure must not leave a lock held
			_, err := readAll(t, db, "t", 0)
			wantErr(t, err, checkpoint.ErrCorrupt)
			wantErr(t, c.Write(ctx, appending(101, 1, 10)), checkpoint.ErrCorrupt)
		}
		check(t, errors.Join(db.Close(), os.WriteFile(db.path, backup, 0o600)))
		wantRecords(t, open(t, db.path), "t", 100)
	}
}

func FuzzDecodeHead(f *testing.F) {
	f.Add(appendHead(nil, checkpoint.Thread{Status: checkpoint.Done, Seq: 7, Data: []byte("d"), Metadata: map[string]string{"k": "v"}}))
	f.Add([]byte{0xff})
	f.Fuzz(func(t *testing.T, body []byte) {
		head, err := decodeHead("t", body)
		if err != nil {
			wantErr(t, err, checkpoint.ErrCorrupt)
			return
		}
		if again, err := decodeHead("t", appendHead(nil, head)); err != nil || !reflect.DeepEqual(again, head) {
			t.Fatalf("%+v came back as %+v, with error %v", head, again, err)
		}
	})
}
