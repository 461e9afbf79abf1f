package model_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

// A broken model streams a word, spends tokens and fails.
type broken struct {
	name string
	err  error
}

func (b broken) Info() model.Info { return model.Info{Provider: "test", Name: b.name} }

func (b broken) Generate(_ context.Context, _ model.Request, emit func(model.Delta)) (model.Message, error) {
	if emit != nil {
		emit(model.Delta{Kind: model.PartText, Text: "half"})
	}
	return model.Message{Usage: model.Usage{Input: 7}}, b.err
}

func spare() *modeltest.Model {
	return modeltest.Script(model.Assistant("whole")).SetInfo(model.Info{Name: "spare"})
}

func TestFallbackMovesOnFromAModelThatIsOutOfService(t *testing.T) {
	for _, kind := range []error{model.ErrUnavailable, model.ErrRateLimit, model.ErrAuth} {
		spent := map[string]int64{}
		ctx := model.WithMeter(t.Context(), func(name string, u model.Usage) { spent[name] += u.Input })
		m := model.Fallback(broken{"a", kind}, model.Fallback(broken{"b", kind}, spare()))
		var deltas []model.Delta
		reply, err := m.Generate(ctx, model.Request{}, func(d model.Delta) { deltas = append(deltas, d) })
		if err != nil || reply.Text() != "whole" || reply.Model != "test:spare" {
			t.Fatalf("after %v: got %+v, %v", kind, reply, err)
		}
		half := model.Delta{Kind: model.PartText, Text: "half"}
		want := []model.Delta{half, {Withdraw: true}, half, {Withdraw: true}, {Kind: model.PartText, Text: "whole"}}
		if !reflect.DeepEqual(deltas, want) {
			t.Errorf("deltas = %+v", deltas)
		}
		if !reflect.DeepEqual(spent, map[string]int64{"test:a": 7, "test:b": 7}) {
			t.Errorf("metered %v", spent)
		}
	}
}

func TestFallbackStopsAtAnyOtherError(t *testing.T) {
	for _, kind := range []error{model.ErrOverflow, model.ErrRefusal, model.ErrEmptyReply, context.Canceled, errors.New("paused")} {
		last := spare()
		m := model.Fallback(broken{"a", model.ErrUnavailable}, broken{"b", kind}, last)
		reply, err := m.Generate(t.Context(), model.Request{}, nil)
		if !errors.Is(err, kind) || errors.Is(err, model.ErrUnavailable) || len(last.Requests()) > 0 {
			t.Fatalf("after %v: got %v, and %d more requests", kind, err, len(last.Requests()))
		}
		if !strings.Contains(err.Error(), model.ErrUnavailable.Error()) {
			t.Errorf("%q does not say why the second model was asked", err)
		}
		if reply.Model != "test:b" {
			t.Errorf("after %v, the call counts under %q", kind, reply.Model)
		}
	}
}

func TestARejectionByASpareModelLeavesAnOutageAnOutage(t *testing.T) {
	last := spare()
	m := model.Fallback(broken{"a", model.ErrUnavailable}, broken{"b", model.ErrBadRequest}, last)
	_, err := m.Generate(t.Context(), model.Request{}, nil)
	if !errors.Is(err, model.ErrUnavailable) || !errors.Is(err, model.ErrBadRequest) {
		t.Errorf("got %v", err)
	}
	_, err = model.Fallback(broken{"a", model.ErrBadRequest}, last).Generate(t.Context(), model.Request{}, nil)
	if err != model.ErrBadRequest || len(last.Requests()) > 0 { //nolint:errorlint // Nothing may be added to it.
		t.Errorf("got %v, and %d more requests", err, len(last.Requests()))
	}
}

// longestWait returns the longest RetryAfter anywhere in err, which a queue obeys.
func longestWait(err error) (wait time.Duration) {
	switch err := err.(type) { //nolint:errorlint // It walks the tree itself.
	case *model.Error:
		return err.RetryAfter
	case interface{ Unwrap() error }:
		return longestWait(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range err.Unwrap() {
			wait = max(wait, longestWait(cause))
		}
	}
	return wait
}

func TestFallbackWaitsOnlyForTheFirstModelToReturn(t *testing.T) {
	limited := func(wait time.Duration) model.Model {
		return broken{"limited", &model.Error{Kind: model.ErrRateLimit, RetryAfter: wait}}
	}
	hour, minute := limited(time.Hour), limited(time.Minute)
	for i, tt := range []struct {
		m    model.Model
		want time.Duration
	}{
		{model.Fallback(hour, broken{"down", model.ErrUnavailable}), 0},
		{model.Fallback(hour, minute), time.Minute},
		{model.Fallback(minute, model.Fallback(hour, hour)), time.Minute},
		{model.Fallback(hour, broken{"keyless", model.ErrAuth}), time.Hour},
	} {
		_, err := tt.m.Generate(t.Context(), model.Request{}, nil)
		if got := longestWait(err); got != tt.want || !errors.Is(err, model.ErrRateLimit) {
			t.Errorf("case %d: %v asks for a wait of %v, want %v", i, err, got, tt.want)
		}
	}
}

func TestFallbackStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	deltas := 0
	m := model.Fallback(broken{"a", model.ErrUnavailable}, broken{"b", model.ErrUnavailable})
	_, err := m.Generate(ctx, model.Request{}, func(model.Delta) {
		deltas++
		cancel()
	})
	if !errors.Is(err, context.Canceled) || deltas != 1 {
		t.Errorf("got %v after %d deltas", err, deltas)
	}
}

func TestFallbackGivesEveryCauseWhenAllFail(t *testing.T) {
	m := model.Fallback(broken{"a", model.ErrRateLimit}, broken{"b", model.ErrAuth})
	_, err := m.Generate(t.Context(), model.Request{}, nil)
	if !errors.Is(err, model.ErrRateLimit) || !errors.Is(err, model.ErrAuth) {
		t.Errorf("got %v", err)
	}
}

func TestFallbackPromisesOnlyWhatAllMembersDo(t *testing.T) {
	large := spare().SetInfo(model.Info{Name: "large", ContextWindow: 9000, NativeOutput: true})
	small := spare().SetInfo(model.Info{Name: "small", ContextWindow: 1000, NativeOutput: true})
	want := model.Info{Provider: "test", Name: "large", ContextWindow: 1000, NativeOutput: true}
	if got := model.Fallback(large, small).Info(); got != want {
		t.Errorf("got %#v", got)
	}
	want.NativeOutput = false
	m := model.Fallback(large, model.Fallback(small, spare()))
	if got := m.Info(); got != want {
		t.Errorf("got %#v", got)
	}
	if members := model.Members(m); len(members) != 3 || members[1] != small {
		t.Errorf("members = %v", members)
	}
}

func TestResolveLooksInsideAFallback(t *testing.T) {
	for want, member := range map[string]model.Model{"nowhere": model.Named("nowhere:x"), "nil": nil} {
		_, err := model.Resolve(model.Fallback(spare(), member))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %q", err, want)
		}
	}
}
