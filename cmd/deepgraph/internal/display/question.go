package display

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

var errNoAnswer = mistakef("type the number of a choice or a letter in brackets, then Enter")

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
	return p.converse(ctx, p.screen.question(q), check, func() (threads.Reply, error) {
		text, err := p.readAnswer(ctx, q)
		return threads.Reply{ID: q.ID, Text: text}, err
	})
}

// readAnswer returns the choice that is picked, by its label or its text, or what is written instead.
func (p *Prompter) readAnswer(ctx context.Context, q agent.Question) (string, error) {
	if len(q.Choices) == 0 {
		return p.readOwnAnswer(ctx)
	}
	prompt := "Which one? [l]ater: "
	if q.FreeText {
		prompt = "Which one? [w]rite your own [l]ater: "
	}
	typed, err := p.readLine(ctx, line{prompt: prompt})
	if err != nil {
		return "", err
	}
	typed = strings.TrimSpace(typed)
	word := strings.ToLower(typed)
	picked := slices.Index(labelsOf(q.Choices), typed)
	switch {
	case picked >= 0:
		return q.Choices[picked], nil
	case slices.Contains(q.Choices, typed):
		return typed, nil
	case word == "l" || word == "later":
		return "", ErrLater
	case q.FreeText && (word == "w" || word == "write"):
		return p.readOwnAnswer(ctx)
	}
	return "", errNoAnswer
}

func (p *Prompter) readOwnAnswer(ctx context.Context) (string, error) {
	typed, err := p.readLine(ctx, line{prompt: "Your answer, or nothing for later: "})
	typed = strings.TrimSpace(typed)
	if err == nil && typed == "" {
		return "", ErrLater
	}
	return typed, err
}
