package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/tool"
)

// AskUserTool is the name of the tool that [AskUser] brings, and of that middleware.
const AskUserTool = "ask_user"

// AskUserConfig adjusts [AskUser]. The zero value waits for ever.
type AskUserConfig struct {
	// Expires, if it is above zero, is how long a question waits. The model is then
	// told that no one answered in time.
	Expires time.Duration
}

// AskUser returns middleware with a tool through which the model puts a [Question] to
// the thread's user. The run pauses until that is answered, so it needs a checkpointer.
func AskUser(c AskUserConfig) Middleware {
	ask := tool.New(AskUserTool, askDescription, c.ask)
	ask.ReadOnly = true
	m := Middleware{Name: AskUserTool, Tools: []tool.Tool{ask}, Pauses: true, needsInbox: c.Expires > 0}
	if c.Expires < 0 {
		m.Err = errors.New("its Expires must not be negative")
	}
	return m
}

// A Question is a call of [AskUserTool] that waits for the user. Pass what
// [Question.Answer] returns to [graph.Resume].
type Question struct {
	ID    string `json:"id,omitempty"` // ID is the interrupt's.
	Agent string `json:"agent"`

	// Chain is the calls that led to Agent, outermost first.
	Chain  []Delegation `json:"chain,omitempty"`
	CallID string       `json:"call_id"`

	// The model wrote Text and Choices.
	Text    string   `json:"text"`
	Choices []string `json:"choices,omitempty"`

	// FreeText says that the answer need not be one of Choices. It is set if there are none.
	FreeText bool `json:"free_text"`

	// Deadline is when it expires, or zero if it never does. It is the interrupt's.
	Deadline time.Time `json:"deadline,omitzero"`
}

var userQuestion = graph.Question[Question, string]{Key: "agent_question"}

// Questions returns those that wait in a snapshot, at any depth.
func Questions(snap *graph.Snapshot) []Question { return waitingIn(snap, QuestionOf) }

// QuestionOf returns the question that an interrupt puts to the user, if it is one.
func QuestionOf(in graph.Interrupt) (Question, bool) {
	q, ok := userQuestion.Read(in)
	q.ID = in.ID
	q.Deadline = in.Deadline
	return q, ok && q.CallID != ""
}

// Answer gives the model text as the call's result. Text that is blank, is over 10,000
// characters, or without FreeText is none of the choices, fails the Resume.
func (q Question) Answer(text string) graph.Answer { return userQuestion.Answer(q.ID, text) }

// These limits, other than the count, are in characters. They keep a question readable.
const (
	maxQuestion = 4000
	maxChoices  = 20
	maxChoice   = 200
	maxAnswer   = 10_000
)

const askDescription = `Ask the user a question, and wait for the answer, which is the result.

Use it when you need a fact or a preference that only the user has, and a wrong guess would matter. Do not use it for what your other tools can find out.
- The user may not have seen your conversation, so make the question complete in itself.
- Offer choices when you can. The user may still write something else, unless you set choices_only.
- Ask one thing in each call. To ask several, make the calls in one reply.`

type askArgs struct {
	Question    string   `json:"question" jsonschema:"description=The question with all that is needed to answer it"`
	Choices     []string `json:"choices,omitempty" jsonschema:"description=Short answers to pick from"`
	ChoicesOnly bool     `json:"choices_only,omitempty" jsonschema:"description=Accept no answer other than one of the choices"`
}

// check returns why no one could be asked this.
func (in askArgs) check() error {
	switch {
	case strings.TrimSpace(in.Question) == "":
		return errors.New("the question is empty")
	case utf8.RuneCountInString(in.Question) > maxQuestion:
		return fmt.Errorf("the question is over %d characters: shorten it", maxQuestion)
	case len(in.Choices) > maxChoices:
		return fmt.Errorf("there are %d choices: offer at most %d", len(in.Choices), maxChoices)
	case in.ChoicesOnly && len(in.Choices) < 2:
		return errors.New("choices_only needs at least two choices")
	}
	for i, choice := range in.Choices {
		switch {
		case strings.TrimSpace(choice) == "":
			return fmt.Errorf("choice %d is empty", i+1)
		case utf8.RuneCountInString(choice) > maxChoice:
			return fmt.Errorf("choice %d is over %d characters: put the details in the question", i+1, maxChoice)
		case slices.Contains(in.Choices[:i], choice):
			return fmt.Errorf("the choice %q is there twice", choice)
		}
	}
	return nil
}

func (c AskUserConfig) ask(ctx context.Context, in askArgs) (tool.Result, error) {
	call, ok := CallFrom(ctx)
	if !ok {
		return tool.Result{}, errors.New("ask_user works only inside an agent")
	}
	if err := in.check(); err != nil {
		return tool.Result{}, fmt.Errorf("the user was not asked: %w", err)
	}
	chain := chainOf(ctx)
	question := Question{
		Agent: agentName(call.Task), Chain: chain[:len(chain)-1], CallID: call.ID,
		Text: in.Question, Choices: in.Choices, FreeText: !in.ChoicesOnly,
	}
	shown, asked := userQuestion.Asked(call.Task)
	if asked && shown.asksTheSame(question) {
		question = shown // The answer holds, whatever the agents are called now.
	}

	q := userQuestion
	q.Schema = question.answerSchema()
	q.Expires = c.Expires
	answer, err := q.Ask(call.Task, question)
	if errors.Is(err, graph.ErrExpired) {
		return tool.Errorf("The question expired before anyone answered. Do not ask it again. " +
			"Go on without the answer if that is safe, and say what you assumed."), nil
	}
	return tool.Text(answer), err
}

func (q Question) asksTheSame(other Question) bool {
	return q.Text == other.Text && q.FreeText == other.FreeText && slices.Equal(q.Choices, other.Choices)
}

func (q Question) answerSchema() json.RawMessage {
	if q.FreeText {
		return fmt.Appendf(nil, `{"type":"string","pattern":"\\S","maxLength":%d}`, maxAnswer)
	}
	choices, _ := json.Marshal(q.Choices) // Strings always encode.
	return fmt.Appendf(nil, `{"type":"string","enum":%s}`, choices)
}

// hasAskedUser reports whether a call of [AskUserTool] has come to its question. It does
// nothing else, so it is never in doubt.
func hasAskedUser(t *graph.Task) bool {
	_, asked := userQuestion.Last(t)
	return asked
}
