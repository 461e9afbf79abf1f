package graph

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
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

	// Expires, if it is above zero, is how long the question waits from when it is
	// first asked. An answer that comes later is refused, and Ask returns [ErrExpired].
	Expires time.Duration

	// Scope, if set, lets an answer stand. One that is a JSON object with "always": true
	// is then also given, with no pause, to each question of that Scope which the thread
	// asks later and whose schema it meets. It outlives pruning, and a rollback undoes it.
	Scope string
}

// An Interrupt is a question that awaits an answer.
type Interrupt struct {
	ID        string // ID is 32 hex digits, which never change or recur.
	Namespace string // Namespace is that of the run that asks.
	Node      string
	Key       string
	Value     json.RawMessage
	Schema    json.RawMessage // Schema is that of the answer.
	Deadline  time.Time       // Deadline is when it expires, or zero if it never does.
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
// An answer holds only for the value that was shown, so another value is a new
// question. Make a value that would differ each time, such as the time, in
// [Durable]. Asking again under the same key, as in a loop, is a new question
// too, and so is one whose earlier answer no longer fits the schema or an A. A new
// answer that does not decode into an A is given back; see [ErrAnswerType].
func (q Question[Q, A]) Ask(t *Task, value Q) (A, error) {
	var zero A
	if !t.run.session.thread.Saved() {
		return zero, fmt.Errorf("question %q cannot wait for an answer: %w", q.Key, ErrNoCheckpointer)
	}
	if err := q.checkExpires(t); err != nil {
		return zero, fmt.Errorf("question %q cannot have a deadline: %w", q.Key, err)
	}
	note, err := q.note(value)
	if err != nil {
		return zero, fmt.Errorf("question %q cannot be saved: %w", q.Key, err)
	}
	for {
		asked, err := t.await(nil, note, func(earlier *question) bool { return earlier.Key == q.Key && q.same(earlier, &note) })
		if err == nil && !asked.settled() {
			asked.answer, err = t.answerFromStanding(&asked.Note, decodes[A])
		}
		switch {
		case err != nil:
			return zero, err
		case asked.expired:
			return zero, fmt.Errorf("question %q has %w", q.Key, ErrExpired)
		case asked.answer == nil:
			return zero, t.pause()
		}
		var answer A
		misfit := json.Unmarshal(asked.answer, &answer)
		if misfit == nil {
			t.run.session.markUsed(asked.ID)
			return answer, nil
		}
		err = t.giveBack(asked, schema.Explain(misfit))
		if err != nil {
			return zero, err
		}
	}
}

func decodes[A any](answer []byte) bool { return json.Unmarshal(answer, new(A)) == nil }

func (q Question[Q, A]) checkExpires(t *Task) error {
	switch {
	case q.Expires < 0:
		return errors.New("its Expires must not be negative")
	case q.Expires > 0:
		return checkInbox(t.run.session.thread.Saver)
	}
	return nil
}

// note returns the stored form of the question, without an id.
func (q Question[Q, A]) note(value Q) (n record.Note, err error) {
	n = record.Note{Kind: record.Question, Key: q.Key, Schema: q.Schema}
	if q.Expires > 0 {
		n.Fields = record.DueFields(time.Now().Add(q.Expires))
	}
	if q.Scope != "" {
		n.SetScope(q.Scope)
	}
	if n.Schema == nil {
		n.Schema, err = schema.For[A]()
	} else {
		_, err = schema.Compile(n.Schema)
	}
	if err := errors.Join(err, channel.Storable(reflect.TypeFor[Q]())); err != nil {
		return n, err
	}
	n.Data, err = channel.Encode(&value)
	return n, err
}

// same reports whether an earlier question is the one that is being asked.
func (q Question[Q, A]) same(earlier *question, now *record.Note) bool {
	if !bytes.Equal(earlier.Data, now.Data) && !schema.SameJSON(reencode[Q](earlier.Data), now.Data) {
		return false
	}
	if earlier.expired || bytes.Equal(earlier.Schema, now.Schema) {
		return true
	}
	return earlier.answer != nil && Answer{Value: earlier.answer}.check(now.Schema) == nil
}

// reencode returns stored JSON as today's T would encode it, so that a field
// which has since been added, and is still zero, is no change.
func reencode[T any](data []byte) []byte {
	v, err := channel.Decode[T](data)
	if err != nil {
		return data
	}
	again, err := channel.Encode(&v)
	if err != nil {
		return data
	}
	return again
}

// Last returns what the task last asked under this question or one made by For,
// in this attempt or an earlier one, with the answer if there is one. It sets no
// times, and looking does not count as using the answer.
func (q Question[Q, A]) Last(t *Task) (Decision, bool) {
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.outcome == nil || t.memo == nil {
		return Decision{}, false
	}
	for _, asked := range slices.Backward(t.memo.questions) {
		if asked.Kind == record.Question && q.covers(asked.Key) {
			return Decision{Interrupt: interruptOf(t.Namespace(), t.Node(), &asked.Note), Answer: slices.Clone(asked.answer), Expired: asked.expired}, true
		}
	}
	return Decision{}, false
}

// Asked returns what [Question.Last] showed.
func (q Question[Q, A]) Asked(t *Task) (value Q, ok bool) {
	last, ok := q.Last(t)
	if !ok {
		return value, false
	}
	return q.Read(last.Interrupt)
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

func interruptOf(namespace, node string, n *record.Note) Interrupt {
	return Interrupt{ID: n.ID, Namespace: namespace, Node: node, Key: n.Key, Value: slices.Clone(n.Data), Schema: slices.Clone(n.Schema), Deadline: n.Due()}
}

// interruptsOf returns the questions that stored tasks wait for.
func interruptsOf(tasks []*record.Unfinished) []Interrupt {
	var all []Interrupt
	for i, task := range tasks {
		for q := range task.Questions() {
			if all == nil {
				all = make([]Interrupt, 0, len(tasks)-i)
			}
			all = append(all, interruptOf(task.Namespace, task.Target.Node, q))
		}
	}
	return all
}
