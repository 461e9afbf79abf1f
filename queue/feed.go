package queue

import (
	"slices"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/watch"
)

// maxUnsaved is how far an attempt's readers may get ahead of the storage. The
// attempt after a crash skips that many numbers, so that no reader can take a new
// event for one that it has had.
const maxUnsaved = 2 * maxBatch

// A feed holds an attempt's events until they are stored, and shows them to
// readers in this process meanwhile. Tokens thus wait for no disk.
type feed struct {
	key     runKey
	created time.Time // created is the run's.

	// grew receives when there is a first unsaved event, or a whole batch of them.
	grew chan struct{}

	// closed is closed when readers must turn to the storage.
	closed  chan struct{}
	closing sync.Once

	mu sync.Mutex

	// saved counts the events in the run's log, and unsaved has those that follow.
	saved   int
	unsaved []*storedEvent

	// While hiding is set, the next result may tell of a write that has yet to be
	// stored. It and what follows are the last of unsaved, and hidden counts them.
	hiding bool
	hidden int

	// lost is set once the unsaved events can no longer be stored.
	lost bool

	// changed is closed at the next change, if anyone is waiting for one.
	changed chan struct{}

	// end is the last event of a run that the attempt has finished and ended, until
	// a reader takes it.
	end *Event
}

// resultEvents are the kinds that tell of something saved.
const resultEvents = graph.EventUpdate | graph.EventTaskEnd | graph.EventValues

type runKey struct{ thread, id string }

func newFeed(e *entry) *feed {
	return &feed{
		key:     runKey{e.stored.Thread, e.stored.ID},
		created: e.Created,
		grew:    make(chan struct{}, 1),
		closed:  make(chan struct{}),
		saved:   e.Events,
	}
}

// add appends an event. It waits while the storage is too far behind.
func (f *feed) add(e *storedEvent) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.unsaved) >= maxUnsaved && !f.lost {
		changed := f.nextChange()
		f.mu.Unlock()
		<-changed
		f.mu.Lock()
	}
	if f.lost {
		return
	}
	f.unsaved = append(f.unsaved, e)
	if f.hidden > 0 || f.hiding && e.Kind&resultEvents != 0 {
		f.hidden++
		return
	}
	f.signal()
	if len(f.unsaved) == 1 || len(f.unsaved) == maxBatch {
		f.askForFlush()
	}
}

func (f *feed) askForFlush() {
	select {
	case f.grew <- struct{}{}:
	default:
	}
}

// nextChange returns a channel that the next signal closes. The caller holds mu.
func (f *feed) nextChange() <-chan struct{} {
	if f.changed == nil {
		f.changed = make(chan struct{})
	}
	return f.changed
}

// signal wakes those who wait for a change. The caller holds mu.
func (f *feed) signal() {
	if f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
}

// visible returns the unsaved events that readers may have. The caller holds mu.
func (f *feed) visible() []*storedEvent {
	return slices.Clip(f.unsaved[:len(f.unsaved)-f.hidden])
}

// shown returns the number of the last event that a reader may have had.
func (f *feed) shown() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.saved + len(f.visible())
}

// after returns the events that follow the given one, and a channel that is closed
// when there may be more. It reports false if the next is only in the storage.
func (f *feed) after(seq int) (events []*storedEvent, changed <-chan struct{}, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if seq < f.saved {
		return nil, nil, false
	}
	events = f.visible()
	return events[min(seq-f.saved, len(events)):], f.nextChange(), true
}

// hide keeps further results from readers, and from flushes.
func (f *feed) hide() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hiding = true
}

// reveal undoes hide, now that the write which those events tell of is stored.
func (f *feed) reveal() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hiding = false
	f.hidden = 0
	f.signal()
	f.askForFlush()
}

// dropFinal forgets the events of a final write that could not be stored: the end
// of the last task, and the state. Earlier events may have been hidden with them.
func (f *feed) dropFinal() {
	f.mu.Lock()
	defer f.mu.Unlock()
	hidden := f.unsaved[len(f.visible()):]
	kept := len(hidden)
	if kept > 0 && hidden[kept-1].Kind == graph.EventValues {
		kept--
	}
	if kept > 0 {
		lastTask := hidden[kept-1].TaskID
		for kept > 0 && hidden[kept-1].TaskID == lastTask && hidden[kept-1].Kind&(graph.EventUpdate|graph.EventTaskEnd) != 0 {
			kept--
		}
	}
	f.unsaved = f.unsaved[:len(f.visible())+kept]
	f.hidden = 0
}

// toFlush returns the events that a flush may store, and the count of those before.
func (f *feed) toFlush() (events []*storedEvent, saved int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lost {
		return nil, f.saved
	}
	return f.visible(), f.saved
}

// all returns the unsaved events, with the hidden ones.
func (f *feed) all() []*storedEvent {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clip(f.unsaved)
}

// flushed drops the first n unsaved events, which are now stored.
func (f *feed) flushed(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.saved += n
	f.unsaved = slices.Clone(f.unsaved[n:]) // Readers may be using the old slice.
	f.signal()
	if len(f.unsaved) > 0 {
		f.askForFlush()
	}
}

// blank leaves only the places of the unsaved events, which cannot be stored.
func (f *feed) blank() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unsaved = slices.Repeat([]*storedEvent{{}}, len(f.unsaved))
}

// lose drops all further events, so that a graph which is stopping never waits.
func (f *feed) lose() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lost = true
	f.signal()
}

// finished notes that the run is done and has ended, with all its events stored.
func (f *feed) finished(end *graph.Event, attempt int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hidden = 0
	f.end = &Event{Event: *end, Attempt: attempt}
	f.end.Seq = f.saved + len(f.unsaved) + 1
}

// takeEnd returns the run's last event, or nil. Only one reader gets it, since its
// state is not a copy.
func (f *feed) takeEnd() *Event {
	f.mu.Lock()
	defer f.mu.Unlock()
	end := f.end
	f.end = nil
	return end
}

// feeds are those of the attempts that are under way in this process.
type feeds struct {
	byRun sync.Map // It has a *feed for each runKey.

	// opened is signalled for the thread of each new feed.
	opened watch.Set
}

func (fs *feeds) open(f *feed) {
	fs.byRun.Store(f.key, f)
	fs.opened.Signal(f.key.thread)
}

// close ends a feed, which need not have been opened.
func (fs *feeds) close(f *feed) {
	fs.byRun.CompareAndDelete(f.key, f)
	f.closing.Do(func() { close(f.closed) })
}

// find returns a run's feed, or nil.
func (fs *feeds) find(key runKey) *feed {
	value, _ := fs.byRun.Load(key)
	f, _ := value.(*feed)
	return f
}
