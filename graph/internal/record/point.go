package record

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A Point is a commit and what the records after it say of its tasks.
type Point struct {
	*Commit
	Tasks []TaskState

	log  *Reader // log is nil if the point was not read from its commit on.
	last mark    // last is the newest record about its tasks, if any.
	size int     // size is the cost of the records that it was made from.
}

// Newest returns the Seq of the newest record that the point was made from.
func (p *Point) Newest() uint64 { return max(p.Seq, p.last.seq) }

// endsWith reports whether t is surely the last record that p, which may be nil, has seen.
func (p *Point) endsWith(t *Task) bool { return p != nil && p.last.stamp != 0 && p.last == t.mark() }

// detached returns the point without its reader, which holds all that it has read.
func (p *Point) detached() *Point {
	c := *p
	c.log = nil
	return &c
}

// add applies those of the point's task records that it has not seen. They are
// given newest first.
func (p *Point) add(records []*Task) error {
	for _, t := range slices.Backward(records) {
		if t.Index >= len(p.Tasks) {
			return fmt.Errorf("%w: record %d is about a task that checkpoint %d does not have", checkpoint.ErrCorrupt, t.Seq, p.Seq)
		}
		if t.Seq > p.last.seq {
			p.Tasks[t.Index].add(t)
			p.last = t.mark()
		}
	}
	return nil
}

// continued returns a copy of the point with later records, which cost size to read.
func (p *Point) continued(records []*Task, size int) (*Point, error) {
	c := &Point{Commit: p.Commit, Tasks: slices.Clone(p.Tasks), last: p.last, size: p.size + size}
	for i := range c.Tasks {
		c.Tasks[i].Notes = slices.Clip(c.Tasks[i].Notes) // New notes must not reach p.
	}
	if err := c.add(records); err != nil {
		return nil, err
	}
	return c, nil
}

// State reads what the point's state depends on, and returns a function that
// replays it. The log must be open for the first, but not for the second.
func (p *Point) State(ctx context.Context) (func() (State, error), error) {
	k, err := p.log.link(ctx, p.Commit)
	if err != nil {
		return nil, err
	}
	return k.replay, nil
}

// Replay returns the point's state. The log must be open.
func (p *Point) Replay(ctx context.Context) (State, error) {
	replay, err := p.State(ctx)
	if err != nil {
		return State{}, err
	}
	return replay()
}

// Targets returns what the point has to run.
func (p *Point) Targets() []Target {
	targets := make([]Target, len(p.Tasks))
	for i := range p.Tasks {
		targets[i] = p.Tasks[i].Target
	}
	return targets
}

// Whole returns the point's commit as one that depends on no other record.
func (p *Point) Whole(s State) *Commit {
	c := *p.Commit
	c.Full, c.Merged, c.Next = true, nil, p.Targets()
	c.Changes, c.Base, c.Handback = s.Values.Changes(nil), s.Base, s.Handback
	return &c
}

// Held reports whether a breakpoint still stops the run at the point. Any
// record about one of its tasks shows that the run was let past.
func (p *Point) Held() bool {
	return p.Break && !slices.ContainsFunc(p.Tasks, func(t TaskState) bool { return t.Touched() })
}

// A TaskState is the sum of a task's records.
type TaskState struct {
	Target Target
	// Task holds the latest outcome and all the notes. Its Seq is the
	// outcome's, or 0.
	Task

	// Wait is set if the task is known to wait for its children.
	Wait *Wait

	last  mark     // last is the task's newest record.
	heads []*Point // heads has that of each child, or nil, as last read.
}

func (s *TaskState) add(t *Task) {
	notes, open := s.Notes, s.Open
	for _, n := range t.Notes {
		if n.Seq == 0 {
			n.Seq = t.Seq
		}
		notes = append(notes, n)
	}
	if t.Status != Unchanged {
		s.Task = *t
	}
	// Questions stay open across an answer to another, or a failed attempt.
	if t.Status == Paused || t.Status == Done || len(t.Open) > 0 {
		open = t.Open
	}
	s.Notes, s.Open = notes, open
	s.last = t.mark()
	s.Wait = nil
}

// Touched reports whether anything is recorded of the task.
func (s *TaskState) Touched() bool { return s.Seq != 0 || len(s.Notes) > 0 }

// Answers returns the answers that stand, by the ids of their questions.
func (s *TaskState) Answers() map[string][]byte {
	answers := map[string][]byte{}
	for _, n := range s.Notes {
		switch n.Kind {
		case Answer:
			answers[n.ID] = n.Data
		case Withdrawal:
			delete(answers, n.ID)
		}
	}
	return answers
}

// Questions yields the task's own questions that await an answer.
func (s *TaskState) Questions() iter.Seq[*Note] {
	return func(yield func(*Note) bool) {
		for n := range s.Awaited() {
			if n.Kind == Question && !yield(n) {
				return
			}
		}
	}
}

// Awaited yields the task's own questions, sleeps and other waits that have yet to end.
func (s *TaskState) Awaited() iter.Seq[*Note] {
	return func(yield func(*Note) bool) {
		if len(s.Open) == 0 {
			return
		}
		open := make(map[string]bool)
		for _, id := range s.Open {
			open[id] = true
		}
		for i := range s.Notes {
			n := &s.Notes[i]
			if _, listed := open[n.ID]; listed && (n.Kind.endsWait() || n.Kind == Withdrawal) {
				open[n.ID] = n.Kind == Withdrawal
			}
		}
		for i := range s.Notes {
			n := &s.Notes[i]
			if n.Kind.Awaited() && open[n.ID] && !yield(n) {
				return
			}
		}
	}
}

// countAwaited returns how many [TaskState.Awaited] yields.
func (s *TaskState) countAwaited() (n int) {
	for range s.Awaited() {
		n++
	}
	return n
}

func (s *TaskState) asks() bool { return s.countAwaited() > 0 }

// LastRetry returns the note of the retry that the task last paused for, or nil.
func (s *TaskState) LastRetry() *Note {
	if len(s.Open) != 1 {
		return nil
	}
	for i := range s.Notes {
		if n := &s.Notes[i]; n.Kind == RetryWait && n.ID == s.Open[0] {
			return n
		}
	}
	return nil
}

// HasUnusedAnswer reports whether the task has been answered and has not been
// seen to run since.
func (s *TaskState) HasUnusedAnswer() bool {
	return s.Status == Pending && s.countAwaited() < len(s.Open)
}

// LatestAnswers returns the ids of the answers that the task has saved nothing
// after, other than a failure.
func (s *TaskState) LatestAnswers() []string {
	var ids []string
	for _, n := range slices.Backward(s.Notes) {
		if !n.Kind.endsWait() || !slices.Contains(s.Open, n.ID) {
			break
		}
		if n.Kind == Answer {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

// Children returns the notes of the task's child runs, without those that
// others have replaced.
func (s *TaskState) Children() []Note {
	type place struct {
		key string
		n   int
	}
	var children []Note
	indexes := map[place]int{}
	for _, n := range s.Notes {
		if n.Kind != Child {
			continue
		}
		if i, ok := indexes[place{n.Key, n.N}]; ok {
			children[i] = n
			continue
		}
		indexes[place{n.Key, n.N}] = len(children)
		children = append(children, n)
	}
	return children
}
