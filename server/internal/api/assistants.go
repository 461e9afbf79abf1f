package api

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// An assistant is a graph, alone or with saved settings, as clients see it.
type assistant struct {
	ID          string      `json:"assistant_id"`
	Graph       string      `json:"graph_id"`
	Name        string      `json:"name"`
	Description *string     `json:"description"`
	Config      wire.Config `json:"config"`
	Context     wire.Object `json:"context"`
	Metadata    wire.Object `json:"metadata"`
	Version     int         `json:"version"`
	CreatedAt   time.Time   `json:"created_at"`
	UpdatedAt   time.Time   `json:"updated_at"`
}

// With LangGraph's namespace, a graph keeps the id that clients knew it by there.
var idSpace = uuid.MustParse("6ba7b821-9dad-11d1-80b4-00c04fd430c8")

func assistantID(name string) string { return uuid.NewSHA1(idSpace, []byte(name)).String() }

// graphAssistant returns the assistant of the graph that has the given name or id, if there is one.
func (s *server) graphAssistant(id string) (assistant, bool) {
	names := s.threads.GraphNames()
	i := slices.Index(names, id)
	if i < 0 {
		i = slices.IndexFunc(names, func(name string) bool { return assistantID(name) == id })
	}
	if i < 0 {
		return assistant{}, false
	}
	return assistant{
		ID: assistantID(names[i]), Graph: names[i], Name: names[i], Context: wire.Object{}, Metadata: wire.Object{"created_by": wire.Quote("system")},
		Version: 1, CreatedAt: s.started, UpdatedAt: s.started,
	}, true
}

// showAssistant returns a saved assistant at its current version.
func showAssistant(a threads.Assistant) assistant {
	current, _ := a.Version(a.Current) // That one is always kept.
	shown := showVersion(a.ID, current)
	shown.CreatedAt, shown.UpdatedAt = a.Created, a.Updated
	return shown
}

func showVersion(id string, v threads.Version) assistant {
	return assistant{
		ID: id, Graph: v.Graph, Name: v.Name, Description: v.Description, Config: v.Config, Context: overlay(v.Context), Metadata: overlay(v.Metadata),
		Version: v.Number, CreatedAt: v.Created, UpdatedAt: v.Created,
	}
}

// overlay returns a new object with the keys of each layer over those of the ones before.
func overlay(layers ...wire.Object) wire.Object {
	all := wire.Object{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// findAssistant returns a graph's assistant, or a saved one that the caller reaches.
func (s *server) findAssistant(ctx context.Context, id string) (assistant, error) {
	if a, ok := s.graphAssistant(id); ok {
		return a, nil
	}
	saved, err := s.threads.Assistant(ctx, id)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return assistant{}, web.Refuse(http.StatusNotFound, "there is no assistant %.64q; there are %q", id, s.threads.GraphNames())
	}
	return showAssistant(saved), err
}

// findServed is findAssistant for one whose graph is needed.
func (s *server) findServed(ctx context.Context, id string) (assistant, error) {
	a, err := s.findAssistant(ctx, id)
	if err == nil && !slices.Contains(s.threads.GraphNames(), a.Graph) {
		return a, web.Refuse(http.StatusConflict, "assistant %q has the graph %q, which this server lacks: change its graph_id to one of %q", a.ID, a.Graph, s.threads.GraphNames())
	}
	return a, err
}

// assistantFor returns the assistant of a run. A thread is continued under the id of its own
// with the graph that it has, even if that assistant has since been changed or deleted, and
// by a reviewer who does not reach it. The run has its settings.
func (s *server) assistantFor(ctx context.Context, thread string, req *wire.RunRequest) (assistant, error) {
	a, err := s.findServed(ctx, req.AssistantID)
	failed := err != nil && web.StatusOf(err) >= http.StatusInternalServerError
	if isStart(req) || failed || err == nil && a.ID == assistantID(a.Graph) {
		return a, err
	}
	t, missing := s.threads.Get(ctx, thread)
	if missing != nil || t.Head.Metadata[assistantKey] != req.AssistantID {
		return a, err
	}
	own, served := s.graphAssistant(t.Head.Metadata[threads.GraphKey])
	if !served || err == nil && a.Graph == own.Graph {
		return a, err
	}
	own.ID = req.AssistantID
	return own, nil
}

// under returns a copy of a request that has the assistant's settings beneath its own.
func (a assistant) under(req *wire.RunRequest) *wire.RunRequest {
	layered := *req
	layered.Config.Configurable = overlay(a.Config.Configurable, a.Context, req.Config.Configurable)
	if isStart(req) {
		layered.Config.RecursionLimit = cmp.Or(req.Config.RecursionLimit, a.Config.RecursionLimit)
	}
	return &layered
}

func (s *server) getAssistant(w http.ResponseWriter, r *http.Request) error {
	a, err := s.findAssistant(r.Context(), r.PathValue("assistant"))
	if err != nil {
		return err
	}
	return web.WriteJSON(w, a)
}
