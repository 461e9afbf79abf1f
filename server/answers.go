package server

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
)

var interruptID = regexp.MustCompile(`^[0-9a-f]{32}$`)

// answersOf returns the answers in a command's resume. They all have ids, so
// that however long the run is queued, none can go to a later question.
//
// On a busy thread they must come with ids: what waits may have been asked since
// the client looked, by the run that took an earlier click's answer.
func answersOf(snap *graph.Snapshot, resume json.RawMessage, busy bool) (answers []graph.Answer, err error) {
	waiting, ids := map[string]graph.Interrupt{}, []string{}
	for _, in := range snap.Interrupts {
		waiting[in.ID], ids = in, append(ids, in.ID)
	}
	byID, ok := keyedByID(resume)
	switch {
	case ok:
	case busy:
		return nil, refuse(http.StatusConflict, "the thread has an unfinished run, so someone else may have just answered: wait for that run, or key the answer by its interrupt's id")
	case len(ids) == 0:
		return nil, refuse(http.StatusConflict, "no interrupt is waiting: it may have been answered already")
	case len(ids) == 1:
		byID = wire.Object{ids[0]: resume}
	default:
		if byID, ok = dealDecisions(snap.Interrupts, resume); !ok {
			return nil, invalid("%d interrupts are waiting, so key each answer by its id, or if all are approvals give one decision for each, in this order: %q", len(ids), ids)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		in, ok := waiting[id]
		if !ok {
			return nil, refuse(http.StatusConflict, "interrupt %s is not waiting: it may have been answered already; those that are: %q", id, ids)
		}
		answer, err := wire.ToAnswer(in, byID[id])
		if err != nil {
			return nil, err
		}
		answers = append(answers, answer)
	}
	return answers, snap.CheckAnswers(answers...)
}

func keyedByID(resume json.RawMessage) (byID wire.Object, ok bool) {
	ok = json.Unmarshal(resume, &byID) == nil && len(byID) > 0
	for key := range byID {
		ok = ok && interruptID.MatchString(key)
	}
	return byID, ok
}

// dealDecisions gives each approval its own of a list of decisions.
func dealDecisions(waiting []graph.Interrupt, resume json.RawMessage) (byID wire.Object, ok bool) {
	decisions, _ := wire.ParseDecisions(resume) // or else there are none
	if len(decisions) != len(waiting) {
		return nil, false
	}
	byID = wire.Object{}
	for i, in := range waiting {
		if _, ok := agent.ApprovalOf(in); !ok {
			return nil, false
		}
		byID[in.ID], _ = json.Marshal(wire.Decisions{Decisions: decisions[i : i+1]}) // it was decoded from JSON
	}
	return byID, true
}
