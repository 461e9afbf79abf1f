package graph

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/internal/schema"
)

// A Question pauses a task to show a Q and wait for an A. Like a channel, it
// holds no data, and both the node that asks and the code that answers use it:
//
//	var approve = graph.Question[Draft, bool]{Key: "approve"}
type Question[Q, A any] struct {
	// Key tells a task's questions apart when it restarts.
	Key string

	// Schema is the JSON Schema that an answer must meet. The default is
	// derived from A.
	Schema json.RawMessage
}

// An Interrupt is a question that awaits an answer.
type Interrupt struct {
	ID        string // 32 hex digits, which never change or recur
	Namespace string // of the run that asks
	Node      string
	Key       string
	Value     json.RawMessage
	Schema    json.RawMessage // of the answer
}

// An Answer is given to [Resume].
type Answer struct {
	ID    string // the interrupt's
	Value json.RawMessage
	err   error
}

// For returns the question under a more specific key. Goroutines of one task
// that ask at once must each use their own.
func (q Question[Q, A]) For(subkey string) Question[Q, A] {
	q.Key += "/" + subkey
	return q
}

func (q Question[Q, A]) covers(key string) bool {
	rest, ok := strings.CutPrefix(key, q.Key)
	return ok && (rest == "" || rest[0] == '/')
}

// Ask returns the answer if there is one. Otherwise it pauses the task and
// returns [ErrPaused]; once answered, the node starts again from its top.
//
// Asking again under the same key, as in a loop, is a new question. So is an
// answer that met the schema but does not decode to an A.
func (q Question[Q, A]) Ask(t *Task, value Q) (A, error) {
	for {
		data, err := t.ask(q.Key, func() (record.Note, error) { return q.note(value) })
		var answer A
		if err != nil || json.Unmarshal(data, &answer) == nil {
			return answer, err
		}
	}
}

func (q Question[Q, A]) note(value Q) (n record.Note, err error) {
	if n.Schema = q.Schema; n.Schema == nil {
		n.Schema, err = schema.For[A]()
	} else {
		_, err = schema.Compile(n.Schema)
	}
	if err = errors.Join(err, channel.Storable(reflect.TypeFor[Q]())); err == nil {
		n.Data, err = channel.Encode(&value)
	}
	if err != nil {
		return n, fmt.Errorf("question %q cannot be saved: %w", q.Key, err)
	}
	return n, nil
}

// Asked returns what the task last showed under this question or one made by
// For, in this attempt or an earlier one.
func (q Question[Q, A]) Asked(t *Task) (value Q, ok bool) {
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.out == nil || t.memo == nil {
		return value, false
	}
	for _, asked := range slices.Backward(t.memo.questions) {
		if q.covers(asked.Key) {
			return q.Read(Interrupt{Key: asked.Key, Value: asked.Data})
		}
	}
	return value, false
}

// Read returns what an interrupt shows, if it is this question or one made by For.
func (q Question[Q, A]) Read(in Interrupt) (value Q, ok bool) {
	if !q.covers(in.Key) {
		return value, false
	}
	v := new(Q)
	err := json.Unmarshal(in.Value, v)
	return *v, err == nil
}

// Answer returns the answer to the interrupt with the given id.
func (Question[Q, A]) Answer(id string, answer A) Answer {
	data, err := channel.Encode(&answer)
	return Answer{id, data, err}
}

// A question is one that a task has asked.
type question struct {
	record.Note
	answer []byte
	asker  *Task // the latest attempt to ask it
}

func (t *Task) ask(key string, note func() (record.Note, error)) ([]byte, error) {
	if !t.run.session.saved() {
		return nil, fmt.Errorf("question %q cannot wait for an answer: %w", key, ErrNoCheckpointer)
	}
	m, err := t.remember()
	if err != nil {
		return nil, err
	}
	defer t.mu().Unlock()
	i := slices.IndexFunc(m.questions, func(q *question) bool {
		return q.Key == key && (q.asker != t || q.answer == nil)
	})
	if i < 0 {
		n, err := note()
		if err != nil {
			return nil, err
		}
		n.Kind, n.ID, n.Key = record.Question, id.New(), key
		i, m.questions, m.unsaved = len(m.questions), append(m.questions, &question{Note: n}), append(m.unsaved, n)
	}
	q := m.questions[i]
	if q.asker, m.asker = t, t; q.answer == nil {
		t.stop(paused)
		return nil, ErrPaused
	}
	return q.answer, nil
}

// open returns the questions that the latest attempt to ask any is left with.
func (m *memo) open() (open []*question) {
	for _, q := range m.questions {
		if q.answer == nil && q.asker != nil && q.asker == m.asker {
			open = append(open, q)
		}
	}
	return open
}

func interruptOf(namespace, node string, n *record.Note) Interrupt {
	return Interrupt{ID: n.ID, Namespace: namespace, Node: node, Key: n.Key, Value: slices.Clone(n.Data), Schema: slices.Clone(n.Schema)}
}
