package record

import (
	"context"
	"slices"
)

// A Point is a commit and what the records after it say of its tasks.
type Point struct {
	*Commit
	Tasks []TaskState
	log   *Log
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
	c.Changes, c.Base, c.Owed = s.Values.Changes(nil), s.Base, s.Owed
	return &c
}

// A TaskState is the sum of a task's records.
type TaskState struct {
	Target Target
	// Task holds the latest outcome and all the notes. Its Seq is the
	// outcome's, or 0.
	Task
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
}

// Touched reports whether anything is recorded of the task.
func (s *TaskState) Touched() bool { return s.Seq != 0 || len(s.Notes) > 0 }

// Questions returns the task's own questions that await an answer.
func (s *TaskState) Questions() []Note {
	var open []Note
	for _, n := range s.Notes {
		switch {
		case n.Kind == Question && slices.Contains(s.Open, n.ID):
			open = append(open, n)
		case n.Kind == Answer:
			open = slices.DeleteFunc(open, func(q Note) bool { return q.ID == n.ID })
		}
	}
	return open
}

// Children returns the notes of the child runs that the task started.
func (s *TaskState) Children() []Note {
	return slices.DeleteFunc(slices.Clone(s.Notes), func(n Note) bool { return n.Kind != Child })
}
