package model_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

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
	for _, kind := range []error{model.ErrOverflow, model.ErrRefusal, model.ErrBadRequest, context.Canceled, errors.New("paused")} {
		last := spare()
		m := model.Fallback(broken{"a", model.ErrUnavailable}, broken{"b", kind}, last)
		_, err := m.Generate(t.Context(), model.Request{}, nil)
		if !errors.Is(err, kind) || errors.Is(err, model.ErrUnavailable) || len(last.Requests()) > 0 {
			t.Errorf("after %v: got %v, and %d more requests", kind, err, len(last.Requests()))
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
