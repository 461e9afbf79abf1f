package display

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

var errNoAnswer = errors.New("type the number of a choice or a letter in brackets, then Enter")

// Question prints what an agent asks its user.
func (s *Screen) Question(q agent.Question) { s.print(s.question(q)...) }

func (s *Screen) question(q agent.Question) []row {
	rows := s.hang(fmt.Sprintf("Question %s: %s asks", Line(q.ID), asker(q.Chain, q.Agent)), bold)
	if !q.Deadline.IsZero() {
		rows = append(rows, s.hang("It expires at "+q.Deadline.Local().Format(time.DateTime)+", and the agent then goes on without an answer.", yellow)...)
	}
	rows = append(rows, s.block(gutter, q.Text)...)
	for i, label := range labelsOf(q.Choices) {
		rows = append(rows, s.exact("", "["+label+"] "+Line(q.Choices[i]), plain)...)
	}
	return rows
}

// labelsOf numbers the choices. If one is a number itself, the labels must look different.
func labelsOf(choices []string) []string {
	prefix := ""
	for {
		labels := make([]string, len(choices))
		for i := range labels {
			labels[i] = prefix + strconv.Itoa(i+1)
		}
		if !slices.ContainsFunc(choices, func(c string) bool { return slices.Contains(labels, strings.TrimSpace(c)) }) {
			return labels
		}
		prefix += "#"
	}
}

// Answer shows a question, and asks until it has a reply that check accepts.
func (p *Prompter) Answer(ctx context.Context, q agent.Question, check func(threads.Reply) error) (threads.Reply, error) {
	return p.converse(ctx, p.screen.question(q), check, func(e *editor) (threads.Reply, error) {
		text, err := readAnswer(e, q)
		return threads.Reply{ID: q.ID, Text: text}, err
	})
}

// readAnswer returns the choice that is picked, by its label or its text, or what is written instead.
func readAnswer(e *editor, q agent.Question) (string, error) {
	if len(q.Choices) == 0 {
		return readOwnAnswer(e)
	}
	prompt := "Which one? [l]ater: "
	if q.FreeText {
		prompt = "Which one? [w]rite your own [l]ater: "
	}
	line, err := e.readLine(prompt, "")
	if err != nil {
		return "", err
	}
	line = strings.TrimSpace(line)
	word := strings.ToLower(line)
	picked := slices.Index(labelsOf(q.Choices), line)
	switch {
	case picked >= 0:
		return q.Choices[picked], nil
	case slices.Contains(q.Choices, line):
		return line, nil
	case word == "l" || word == "later":
		return "", ErrLater
	case q.FreeText && (word == "w" || word == "write"):
		return readOwnAnswer(e)
	}
	return "", errNoAnswer
}

func readOwnAnswer(e *editor) (string, error) {
	line, err := e.readLine("Your answer, or nothing for later: ", "")
	line = strings.TrimSpace(line)
	if err == nil && line == "" {
		return "", ErrLater
	}
	return line, err
}
