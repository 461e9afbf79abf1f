package bolt

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	agreed "github.com/deepgraph-go/deepgraph/internal/inbox"
)

// readThread reads what is left of a thread, and reports what is not.
func (r *repair) readThread(t *threadRemains) *salvagedThread {
	s := &salvagedThread{id: t.id}
	if value, found := t.entries[kindToken][""]; found {
		s.token = r.body(threadKey(t.id, kindToken, ""), value)
		if s.token == nil {
			r.lose(t.id, "the token of its latest takeover")
		}
	}
	s.head = r.readHead(t, s)
	s.runs = r.readRuns(t)
	s.messages = r.readMessages(t)
	if s.head == nil {
		return s
	}
	if s.lacksLink() {
		r.lose(t.id, "its link to thread %q, so this background task cannot go on or report: have that thread start it again", s.head.Metadata[agreed.ParentMetadata])
	}
	for _, name := range slices.Sorted(maps.Keys(t.logs)) {
		l := t.logs[name]
		records, lost := r.readLog(name, l)
		if len(records) > 0 {
			s.logs = append(s.logs, records)
		}
		if lost > 0 {
			r.lose(t.id, "%d of the %d records of its log %q", lost, lost+uint64(len(records)), name)
		}
		// With no tail, nothing shows that the newest record is there.
		if lost > 0 || l.length == 0 && r.mayLack(bucketRecords, nil) {
			s.damage.Logs = append(s.damage.Logs, name)
		}
	}
	s.damage.Unknown = r.mayLackLog(t) || r.badHeader && wasBusy(*s.head, s.runs)
	return s
}

// lacksLink reports whether the thread is a background task that has lost the link to its parent.
func (s *salvagedThread) lacksLink() bool {
	isTask := s.head.Metadata[agreed.ParentMetadata] != "" && s.head.Metadata[agreed.SubAgentMetadata] != ""
	return isTask && !slices.ContainsFunc(s.messages, func(m checkpoint.Message) bool { return m.Key == agreed.LinkKey })
}

// mayLackLog reports whether a thread may have lost a whole log. That takes a lost
// tail, whose records must then be either left over or lost too.
func (r *repair) mayLackLog(t *threadRemains) bool {
	return r.mayLack(bucketThreads, threadKey(t.id, kindTail, "")) && (len(r.unowned) > 0 || r.mayLack(bucketRecords, nil))
}

// wasBusy reports whether a commit that is lost could have used an approval that the thread has.
func wasBusy(head checkpoint.Thread, runs []checkpoint.Run) bool {
	atRest := head.Status == checkpoint.Done || head.Status == checkpoint.Paused
	return !atRest || slices.ContainsFunc(runs, func(run checkpoint.Run) bool { return run.Stage == checkpoint.Open && !run.Parked })
}

// readHead returns nil if there never was one.
func (r *repair) readHead(t *threadRemains, s *salvagedThread) *checkpoint.Thread {
	value, found := t.entries[kindHead][""]
	head, err := decodeHead(t.id, r.body(threadKey(t.id, kindHead, ""), value))
	if err == nil {
		return &head
	}
	if !found && t.listed == nil && len(t.logs)+len(t.entries[kindRun])+len(t.entries[kindName]) == 0 {
		return nil
	}
	s.damage.Head = true
	r.lose(t.id, "its head, with its status, owner, metadata and count of usage")
	if t.listed != nil {
		return t.listed
	}
	now := time.Now().UTC()
	return &checkpoint.Thread{ID: t.id, Status: checkpoint.Stopped, Created: cmp.Or(r.createdByTasks(t), now), Updated: now}
}

// createdByTasks returns when a thread was created, according to one of its background
// tasks, or else the zero time. With any other time, they would take it for deleted.
func (r *repair) createdByTasks(t *threadRemains) time.Time {
	for key := range t.entries[kindMessage] {
		id, isTask := strings.CutPrefix(key, agreed.TaskKey(""))
		if !isTask || r.threads[id] == nil {
			continue
		}
		m, intact := r.readMessage(r.threads[id], agreed.LinkKey)
		link, err := agreed.Decode[agreed.Link](m)
		if intact && err == nil && link.Parent == t.id {
			return link.Created
		}
	}
	return time.Time{}
}

// readRuns returns a run that has only its name left with no data, which a queue shows as failed.
func (r *repair) readRuns(t *threadRemains) []checkpoint.Run {
	table := runTable{thread: t.id}
	runs := map[string]checkpoint.Run{}
	unreadable := 0
	for _, name := range slices.Sorted(maps.Keys(t.entries[kindRun])) {
		run, err := table.decode(threadKey(t.id, kindRun, name), r.read(t.entries[kindRun][name]))
		if err != nil {
			unreadable++
			continue
		}
		runs[run.ID] = run
	}
	for _, id := range slices.Sorted(maps.Keys(t.entries[kindName])) {
		if _, found := runs[id]; found {
			continue
		}
		unreadable--
		r.lose(t.id, "the record of its queued run %q", id)
		at := parseSlot(r.body(table.nameKey(id), t.entries[kindName][id]))
		if at.seq != 0 {
			run := at.run(t.id)
			run.ID = id
			run.Parked = false
			runs[id] = run
		}
	}
	if unreadable > 0 {
		r.lose(t.id, "%d of its queued runs", unreadable)
	}
	return slices.Collect(maps.Values(runs))
}

func (r *repair) readMessages(t *threadRemains) []checkpoint.Message {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(t.expected)), maps.Keys(t.entries[kindMessage]))
	slices.Sort(keys)
	var messages []checkpoint.Message
	for _, key := range slices.Compact(keys) {
		m, intact := r.readMessage(t, key)
		if intact {
			messages = append(messages, m)
			continue
		}
		timer, isTimer := agreed.Rebuild(key, t.expected[key].Due)
		if isTimer {
			messages = append(messages, timer)
			r.lose(t.id, "its timer %q, which has been set again", key)
		} else {
			r.lose(t.id, "the message %q", key)
		}
	}
	return messages
}

func (r *repair) readMessage(t *threadRemains, key string) (_ checkpoint.Message, intact bool) {
	in := inbox{thread: t.id}
	m, intact := in.decode(key, r.read(t.entries[kindMessage][key]))
	if intact {
		m.Data, intact = r.sealedChunks(m.Data, m.chunks, func(i uint64) []byte { return in.payloadKey(key, i) })
	}
	return m.Message, intact
}
