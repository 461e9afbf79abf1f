package bolt

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	agreed "github.com/deepgraph-go/deepgraph/internal/inbox"
)

var repairs = flag.Int("repairs", 60, "how many damaged files TestRepairAfterSeededDamage tries")

// A shop is a file of a desk's threads. Each is waiting for its approval, was cut short
// in its refund, or is done, as its id says.
type shop struct {
	path     string
	file     []byte
	pageSize int
	contents map[string]string
}

func newShop(t *testing.T, threads int) shop {
	db := openUnsynced(t, tempPath(t))
	d := newDesk(t, db)
	for i := range threads {
		id := fmt.Sprint([]string{"top", "sub"}[i%2], i, []string{"-waiting", "-cut", "-done"}[i%3])
		snap, err := d.ask(id)
		check(t, err)
		ctx, cancel := context.WithCancel(ctx)
		d.during = func() {}
		if strings.HasSuffix(id, "-cut") {
			d.during = cancel
		}
		if !strings.HasSuffix(id, "-waiting") {
			_, err = d.approve(ctx, snap)
			wantErr(t, err, ctx.Err())
		}
		cancel()
		write(t, db, id, posting(letter("a", 10+i%7/6*chunkSize)))
		addRuns(t, db, id, 2)

		due := time.Now().Add(time.Hour)
		write(t, db, checkpoint.ScheduleInbox, posting(checkpoint.Message{Key: "schedule/" + id, Due: due, Data: headData}))
		item := checkpoint.Item{Address: checkpoint.Address{Namespace: []string{"notes"}, Key: id}, Version: 1, Data: noise(1, 100+i%9/8*chunkSize)}
		check(t, db.SwapItem(t.Context(), checkpoint.Swap{Item: item}))
	}
	s := shop{path: db.path, pageSize: db.pageSize, contents: contentsOf(t, db)}
	size := bytesInUse(t, db)
	check(t, db.Close())
	s.file = readFile(t, db.path)[:size]
	return s
}

// contentsOf returns all of each thread as text. The store is under "".
func contentsOf(t *testing.T, db *DB) map[string]string {
	t.Helper()
	heads, err := listAll(db, checkpoint.Query{})
	check(t, err)
	contents := map[string]string{}
	for _, head := range append(heads, checkpoint.Thread{ID: checkpoint.ScheduleInbox}) {
		text := fmt.Append(nil, head)
		logs, err := db.Logs(ctx, head.ID)
		check(t, err)
		text = fmt.Appendf(text, "%q", logs)
		for _, log := range logs {
			for r, err := range db.Read(ctx, head.ID, log, 0) {
				check(t, err)
				text = fmt.Appendf(text, "%s %d %x\n", log, r.Seq, checksum(r.Data))
			}
		}
		runs, err := listRuns(db, checkpoint.RunQuery{Thread: head.ID})
		check(t, err)
		text = fmt.Append(text, runs)
		for m, err := range db.Messages(ctx, head.ID, "") {
			check(t, err)
			text = fmt.Append(text, m.Key, m.To, m.Sent, m.Due, checksum(m.Data))
		}
		contents[head.ID] = string(text)
	}
	for item, err := range db.Items(ctx, checkpoint.ItemQuery{}) {
		check(t, err)
		contents[""] += fmt.Sprintln(item.Address, item.Version, checksum(item.Data))
	}
	return contents
}

// repair repairs a damaged copy of the file, and checks that nothing has changed in
// silence, that each thread can be read and finished, and that no refund runs on an old
// approval. It returns the threads that are not as they were.
func (s shop) repair(t *testing.T, file []byte) (changed []string, report Report) {
	t.Helper()
	check(t, errors.Join(os.Remove(s.path), os.WriteFile(s.path, file, 0o600)))
	to := s.path + ".new"
	report, err := Repair(ctx, s.path, to)
	check(t, err)
	db := openUnsynced(t, to)
	defer func() { check(t, errors.Join(db.Close(), os.Remove(to))) }()

	named := map[string]bool{}
	for _, loss := range report.Losses {
		named[loss.Thread] = true
	}
	contents := contentsOf(t, db)
	d := newDesk(t, db)
	for _, id := range slices.Sorted(maps.Keys(s.contents)) {
		if contents[id] == s.contents[id] {
			continue
		}
		changed = append(changed, id)
		vague := slices.ContainsFunc(report.Losses, func(l Loss) bool { return strings.Contains(l.What, "besides any that are listed") })
		if !named[id] && !vague {
			t.Fatalf("thread %q has changed, but the report has only %q\nfrom %s\nto   %s", id, report.Losses, s.contents[id], contents[id])
		}
		archive := graph.Archive{Saver: db}
		checkpoints := 0
		for _, err := range archive.History(ctx, graph.Options{Thread: id}) {
			if id != "" && id != checkpoint.ScheduleInbox {
				check(t, err)
				checkpoints++
			}
		}
		if checkpoints == 0 {
			continue
		}
		_, err := archive.Decisions(ctx, id)
		check(t, err)
		asked := d.finish(t, id)
		if d.refunds[id] > len(asked) {
			t.Fatalf("thread %q made a refund that no one had approved, after %q", id, report.Losses)
		}
	}
	return changed, report
}

func TestRepairOfASoundFile(t *testing.T) {
	t.Parallel()
	s := newShop(t, 12)
	changed, report := s.repair(t, s.file)
	if len(changed)+len(report.Losses) > 0 || report.Threads != 12 || report.Items != 12 {
		t.Errorf("changed %q, with the report %+v", changed, report)
	}
	if !bytes.Equal(readFile(t, s.path), s.file) {
		t.Error("the source has changed")
	}
	_, err := Repair(ctx, s.path, s.path)
	wantErr(t, err, os.ErrExist)
	db := open(t, s.path)
	_, err = Repair(ctx, s.path, s.path+".new")
	wantErr(t, err, ErrLocked)
	check(t, errors.Join(db.Close(), os.WriteFile(s.path, noise(1, 1<<16), 0o600)))
	_, err = Repair(ctx, s.path, s.path+".new")
	wantErr(t, err, ErrNotDatabase)
}

func TestRepairAfterSeededDamage(t *testing.T) {
	t.Parallel()
	s := newShop(t, 30)
	harmful, changes := 0, 0
	for seed := range uint64(*repairs) {
		rng := rand.New(rand.NewPCG(seed, 18))
		file := bytes.Clone(s.file)
		for range 1 + rng.IntN(4) {
			page := file[(2+rng.IntN(len(file)/s.pageSize-2))*s.pageSize:][:s.pageSize]
			switch rng.IntN(4) {
			case 0:
				clear(page)
			case 1:
				copy(page[512*rng.IntN(8):], noise(seed, 512))
			default:
				page[rng.IntN([]int{16, 128, s.pageSize}[rng.IntN(3)])] ^= 1 << rng.IntN(8)
			}
		}
		if seed%10 == 9 {
			file = file[:len(file)-rng.IntN(len(file)/10)]
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			changed, _ := s.repair(t, file)
			harmful += min(len(changed), 1)
			changes += len(changed)
		})
	}
	t.Logf("%d of %d files lost something, in %d threads or stores of %d", harmful, *repairs, changes, harmful*len(s.contents))
	if harmful == 0 || changes > harmful*len(s.contents)/3 {
		t.Error("damage to a few pages should harm a few threads")
	}
}

// edited returns the file as edit leaves it.
func (s shop) edited(t *testing.T, edit func(*bbolt.Tx) error) []byte {
	t.Helper()
	check(t, os.WriteFile(s.path, s.file, 0o600))
	db := openUnsynced(t, s.path)
	check(t, errors.Join(db.update(edit), db.Close()))
	return readFile(t, s.path)
}

// spoil damages a file wherever it has the given bytes.
func spoil(file, part []byte) []byte { return bytes.ReplaceAll(file, part, make([]byte, len(part))) }

// The approval is intact in each case, and would run the refund again if it were kept.
func TestRepairNeverKeepsAnApprovalWithoutItsStart(t *testing.T) {
	t.Parallel()
	s := newShop(t, 6)
	for _, id := range []string{"sub1-cut", "top4-cut"} {
		var tail, record, decisions []byte
		file := s.edited(t, func(tx *bbolt.Tx) error {
			names, _ := logNames(tx, id)
			l := openLog(tx, id, names[slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, "effect-") })])
			last, err := l.last()
			tail = l.tailKey
			record = bytes.Clone(l.records.Get(recordKey(last.key)))
			last, _ = openLog(tx, id, "decisions").last()
			decisions = bytes.Clone(l.records.Get(recordKey(last.key)))
			return err
		})
		for name, damaged := range map[string][]byte{
			"the record":             spoil(file, record),
			"the tail":               spoil(file, tail),
			"both":                   spoil(spoil(file, record), tail),
			"both, and the decision": spoil(spoil(spoil(file, record), tail), decisions),
		} {
			t.Run(id+"/"+name, func(t *testing.T) {
				s.repair(t, damaged)
				_, err := Repair(ctx, s.path, s.path+".again")
				check(t, err)
				db := openUnsynced(t, s.path+".again")
				asked := newDesk(t, db).finish(t, id)
				check(t, errors.Join(db.Close(), os.Remove(db.path)))
				if len(asked) != 1 || !asked[0].InDoubt {
					t.Errorf("it asked %+v, want one approval in doubt", asked)
				}
			})
		}
	}
}

// A branch page holds nothing of its own, and neither does the root of a large file.
func TestRepairBelowALostBranch(t *testing.T) {
	t.Parallel()
	s := newShop(t, 30)
	roots := map[string]int{}
	file := s.edited(t, func(tx *bbolt.Tx) error {
		for _, name := range [][]byte{bucketThreads, bucketRecords} {
			roots[string(name)] = int(tx.Bucket(name).Root())
		}
		return nil
	})
	for name, root := range roots {
		damaged := bytes.Clone(file)
		clear(damaged[root*s.pageSize:][:s.pageSize])
		if changed, report := s.repair(t, damaged); len(changed) > 0 {
			t.Errorf("without the branch of %s, %q have changed: %q", name, changed, report.Losses)
		}
	}
}

// A leaf that has lost an entry still has valid checksums on those that are left.
func TestHiddenThreadIsNeverSimplyMissing(t *testing.T) {
	t.Parallel()
	s := newShop(t, 30)
	var branch int
	file := s.edited(t, func(tx *bbolt.Tx) error {
		branch = int(tx.Bucket(bucketThreads).Root())
		return nil
	})
	leaf := int(native.Uint64(file[branch*s.pageSize+headerSize+elementSize+8:]))
	native.PutUint16(file[leaf*s.pageSize+pageCount:], 1)
	check(t, os.WriteFile(s.path, file, 0o600))

	db, err := OpenReadOnly(s.path)
	check(t, err)
	whole := 0
	for id, contents := range s.contents {
		if id == "" || id == checkpoint.ScheduleInbox {
			continue
		}
		if _, err := db.Thread(ctx, id); err != nil {
			wantErr(t, err, checkpoint.ErrCorrupt)
			continue
		}
		logs, err := db.Logs(ctx, id)
		if err != nil {
			wantErr(t, err, checkpoint.ErrCorrupt)
			continue
		}
		whole++
		if !strings.Contains(contents, fmt.Sprintf("%q", logs)) {
			t.Errorf("thread %s lists only the logs %q", id, logs)
		}
	}
	check(t, db.Close())
	if whole < 15 || whole == 30 {
		t.Errorf("%d of 30 threads can be read", whole)
	}
	if changed, _ := s.repair(t, file); len(changed) > 0 {
		t.Errorf("a repair did not bring back %q", changed)
	}
}

func TestRepairAfterALostCommit(t *testing.T) {
	t.Parallel()
	db := openUnsynced(t, tempPath(t))
	d := newDesk(t, db)
	snap, err := d.ask("top")
	check(t, err)
	var file []byte
	var newest int
	d.during = func() {
		file = readFile(t, db.path)
		newest = commits(t, db) % 2
	}
	_, err = d.approve(ctx, snap)
	check(t, err)
	clear(file[newest*db.pageSize:][:db.pageSize]) // That commit had the start.
	from, to := tempPath(t), tempPath(t)
	check(t, os.WriteFile(from, file, 0o600))
	behind, err := OpenReadOnly(from)
	check(t, err)
	_, err = behind.Logs(ctx, "top") // A copy would keep the approval.
	wantErr(t, errors.Join(err, behind.Close()), checkpoint.ErrCorrupt)
	report, err := Repair(ctx, from, to)
	check(t, err)
	if asked := newDesk(t, openUnsynced(t, to)).finish(t, "top"); len(asked) != 1 || len(report.Losses) == 0 {
		t.Errorf("it asked %+v, after the report %+v", asked, report)
	}
}

func TestRepairSetsTimersAgain(t *testing.T) {
	db := openUnsynced(t, tempPath(t))
	due := agreed.Now().Add(time.Hour)
	write(t, db, "t", posting(checkpoint.Message{Key: agreed.TimerPrefix + "r", Due: due}, letter("a", 10)))
	flip(t, db, bucketInbox, inbox{thread: "t"}.key(agreed.TimerPrefix+"r"), -1)
	flip(t, db, bucketInbox, inbox{thread: "t"}.key("a"), -1)
	check(t, db.Close())
	to := tempPath(t)
	report, err := Repair(ctx, db.path, to)
	check(t, err)
	left, err := collect(open(t, to).Messages(ctx, "t", ""))
	check(t, err)
	if len(left) != 1 || !left[0].Due.Equal(due) || len(report.Losses) != 2 {
		t.Errorf("the inbox has %+v, after the report %+v", left, report)
	}
}

func TestRepairNamesWorkThatCannotGoOn(t *testing.T) {
	db := openUnsynced(t, tempPath(t))
	_, err := newDesk(t, db).ask("top")
	check(t, err)
	var first []byte
	for record, err := range db.Read(ctx, "top", "", 0) {
		check(t, err)
		first = record.Data
	}
	write(t, db, "task", checkpoint.Batch{Metadata: map[string]string{agreed.ParentMetadata: "top", agreed.SubAgentMetadata: "clerk"}})
	check(t, db.Close())
	check(t, os.WriteFile(db.path, spoil(readFile(t, db.path), first), 0o600))

	to := tempPath(t)
	report, err := Repair(ctx, db.path, to)
	check(t, err)
	head, err := open(t, to).Thread(ctx, "top")
	check(t, err)
	said := fmt.Sprint(report.Losses)
	if head.Status != checkpoint.Stopped || !strings.Contains(said, "waited for an answer") || !strings.Contains(said, `{task its link to thread "top"`) {
		t.Errorf("the thread is %s, after the report %s", head.Status, said)
	}
}

func TestRepairKeepsTheTasksOfAThreadThatLostItsHead(t *testing.T) {
	db := openUnsynced(t, tempPath(t))
	_, err := newDesk(t, db).ask("top")
	check(t, err)
	parent, err := db.Thread(ctx, "top")
	check(t, err)
	link := agreed.Link{Parent: "top", Created: parent.Created}
	write(t, db, "sub", posting(link.Message()))
	write(t, db, "top", posting(checkpoint.Message{Key: agreed.TaskKey("lost")}, checkpoint.Message{Key: agreed.TaskKey("sub")}))
	check(t, db.update(func(tx *bbolt.Tx) error {
		return errors.Join(tx.Bucket(bucketThreads).Delete(threadKey("top", kindHead, "")), tx.DeleteBucket(bucketIndex))
	}))
	check(t, db.Close())

	to := tempPath(t)
	report, err := Repair(ctx, db.path, to)
	check(t, err)
	found, err := agreed.Parent(ctx, open(t, to), "sub")
	check(t, err)
	if found.ID != "top" || !strings.Contains(fmt.Sprint(report.Losses), "{top its head") {
		t.Errorf("the task has the parent %q, after the report %v", found.ID, report.Losses)
	}
}

// repairWithout repairs a file in which the given thread is past mending. The file has the
// paused thread "top", its schedule "nightly", and its paused task "sub".
func repairWithout(t *testing.T, lost string) (*DB, Report) {
	t.Helper()
	db := openUnsynced(t, tempPath(t))
	for _, id := range []string{"top", "sub"} {
		_, err := newDesk(t, db).ask(id)
		check(t, err)
	}
	parent, err := db.Thread(ctx, "top")
	check(t, err)
	link := agreed.Link{Parent: "top", Created: parent.Created}
	write(t, db, "sub", posting(link.Message()))
	write(t, db, "top", posting(checkpoint.Message{Key: agreed.TaskKey("sub")}, checkpoint.Message{Key: "schedule/mark"}))
	tie := []byte(`{"thread":"top","anchor":"schedule/mark"}`)
	write(t, db, checkpoint.ScheduleInbox, posting(checkpoint.Message{Key: "schedule/nightly", Data: tie}))

	// A damaged effect has the repair read the decisions, of which one does not decode.
	head, err := db.Thread(ctx, lost)
	check(t, err)
	effect := noise(1, 100)
	write(t, db, lost, checkpoint.Batch{Append: []checkpoint.Record{
		{Log: "effect-1", Seq: head.Seq + 1, Data: effect},
		{Log: "decisions", Seq: head.Seq + 2, Data: []byte{0}},
	}})
	check(t, db.Close())
	check(t, os.WriteFile(db.path, spoil(readFile(t, db.path), effect), 0o600))

	to := tempPath(t)
	report, err := Repair(ctx, db.path, to)
	check(t, err)
	repaired := open(t, to)
	_, err = repaired.Thread(ctx, lost)
	wantErr(t, err, checkpoint.ErrNotFound)
	if report.Threads != 1 || !strings.Contains(fmt.Sprint(report.Losses), "{"+lost+" all of it") {
		t.Fatalf("the report is %+v", report)
	}
	return repaired, report
}

func TestRepairKeepsTheTasksOfALostThread(t *testing.T) {
	db, report := repairWithout(t, "top")
	task, err := graph.Archive{Saver: db}.State(ctx, graph.Options{Thread: "sub"})
	check(t, err)
	if len(task.Interrupts) != 1 {
		t.Errorf("the task has the interrupts %+v, want its approval", task.Interrupts)
	}
	for m, err := range db.Due(ctx) {
		t.Errorf("a queue would act on %+v, %v", m, err)
	}
	if !strings.Contains(fmt.Sprint(report.Losses), `{sub its parent, thread "top"`) {
		t.Errorf("the report %q does not name the task", report.Losses)
	}
}

func TestRepairDropsTheScheduleOfALostThread(t *testing.T) {
	db, report := repairWithout(t, "top")
	_, err := db.Message(ctx, checkpoint.ScheduleInbox, "schedule/nightly")
	wantErr(t, err, checkpoint.ErrNotFound)
	if !strings.Contains(fmt.Sprint(report.Losses), `{top its schedule "nightly"}`) {
		t.Errorf("the report %q does not name the schedule", report.Losses)
	}
}

// The task is written before its parent, since its id sorts first.
func TestRepairTellsTheParentOfALostTask(t *testing.T) {
	db, _ := repairWithout(t, "sub")
	due, err := collect(db.Due(ctx))
	check(t, err)
	if len(due) != 1 || due[0].Thread != "sub" || !strings.HasPrefix(due[0].Key, agreed.DeletionPrefix) {
		t.Errorf("the due messages are %+v, want the one that has a queue report the task", due)
	}
}
