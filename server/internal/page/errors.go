package page

import (
	"net/http"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// A saver's errors name its database, and are written for an operator, who finds them in
// the server's log. This file puts them in the words of the page's user.

var storageProblems = []struct {
	err   error
	words string
}{
	{checkpoint.ErrUnavailable, "the server cannot reach its storage"},
	{checkpoint.ErrFull, "the server's storage is full"},
	{checkpoint.ErrReadOnly, "the server's storage cannot be written"},
	{checkpoint.ErrCorrupt, "part of this thread is damaged in storage"},
	{checkpoint.ErrNewerFormat, "a newer version of the server stored this thread"},
	{checkpoint.ErrClaimed, "another run is working on this thread"},
	{checkpoint.ErrFenced, "another run took this thread over"},
}

// plainWords takes an error's text, since that is all that a task stores of one.
func plainWords(problem string) string {
	for _, p := range storageProblems {
		if strings.Contains(problem, p.err.Error()) {
			return p.words
		}
	}
	// A saver's other errors begin like `NAME: thread "ID": `.
	const mark = `: thread "`
	at := strings.LastIndex(problem, mark)
	if at < 0 {
		return problem
	}
	return problem[at+len(": "):]
}

// inPlainWords returns a handler whose errors are for the page's user.
func inPlainWords(handler web.Handler) web.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		err := handler(w, r)
		if err == nil {
			return nil
		}
		return web.Reword(err, refusalWords(err))
	}
}

func refusalWords(err error) string {
	words := plainWords(err.Error())
	for _, p := range storageProblems {
		if words == p.words {
			return words
		}
	}
	switch web.StatusOf(err) {
	case http.StatusInternalServerError:
		return "something went wrong on the server, and its log says what"
	case http.StatusNotFound:
		if !web.IsRefusal(err) {
			return "that is no longer there: it may have been deleted or pruned"
		}
	}
	return words
}
