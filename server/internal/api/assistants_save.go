package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// settings are the fields of a request that saves an assistant. Each may be left out.
type settings struct {
	Graph       string       `json:"graph_id"`
	Name        string       `json:"name"`
	Description *string      `json:"description"`
	Config      *wire.Config `json:"config"`
	Context     wire.Object  `json:"context"`
	Metadata    wire.Object  `json:"metadata"`
}

// over returns a version with these settings. Metadata is merged, and the rest replaced.
func (c settings) over(v threads.Version) threads.Version {
	v.Graph = cmp.Or(c.Graph, v.Graph)
	v.Name = cmp.Or(c.Name, v.Name)
	v.Description = cmp.Or(c.Description, v.Description)
	v.Metadata = overlay(v.Metadata, c.Metadata)
	if c.Config != nil {
		v.Config = *c.Config
	}
	if c.Context != nil {
		v.Context = c.Context
	}
	return v
}

func (s *server) checkSettings(c settings) error {
	if c.Graph != "" && !slices.Contains(s.threads.GraphNames(), c.Graph) {
		return web.Refuse(http.StatusNotFound, "there is no graph %.64q; there are %q", c.Graph, s.threads.GraphNames())
	}
	if c.Config != nil && c.Config.RecursionLimit < 0 {
		return web.Invalid("recursion_limit cannot be negative")
	}
	return nil
}

// savedID returns the id in a request's path, unless that is a graph's own assistant.
func (s *server) savedID(r *http.Request) (string, error) {
	id := r.PathValue("assistant")
	if a, ok := s.graphAssistant(id); ok {
		return "", web.Invalid("assistant %q is a graph of the program, and cannot be changed: create an assistant with that graph_id", a.Graph)
	}
	return id, nil
}

func (s *server) createAssistant(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		settings
		ID       string `json:"assistant_id"`
		IfExists string `json:"if_exists"`
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	if req.Graph == "" {
		return web.Invalid("an assistant needs a graph_id: one of %q", s.threads.GraphNames())
	}
	id := cmp.Or(req.ID, uuid.NewString())
	if err := cmp.Or(checkID("assistant", id), oneOf("if_exists", req.IfExists, "raise", "do_nothing"), s.checkSettings(req.settings)); err != nil {
		return err
	}
	shown, err := s.addAssistant(r.Context(), id, req.over(threads.Version{Name: "Untitled"}))
	if errors.Is(err, checkpoint.ErrExists) && req.IfExists == "do_nothing" {
		shown, err = s.findAssistant(r.Context(), id)
	}
	if err != nil {
		return err
	}
	return web.WriteJSON(w, shown)
}

func (s *server) addAssistant(ctx context.Context, id string, first threads.Version) (assistant, error) {
	if _, taken := s.graphAssistant(id); taken {
		return assistant{}, web.Refuse(http.StatusConflict, "assistant %q %w, as a graph of the program", id, checkpoint.ErrExists)
	}
	saved, err := s.threads.AddAssistant(ctx, id, first)
	return showAssistant(saved), err
}

func (s *server) patchAssistant(w http.ResponseWriter, r *http.Request) error {
	var req settings
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	if err := s.checkSettings(req); err != nil {
		return err
	}
	return s.changeAssistant(w, r, func(a *threads.Assistant) error {
		current, _ := a.Version(a.Current) // That one is always kept.
		return a.Add(req.over(current))
	})
}

func (s *server) setLatest(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Version int `json:"version"`
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	return s.changeAssistant(w, r, func(a *threads.Assistant) error {
		if _, kept := a.Version(req.Version); !kept {
			return web.Refuse(http.StatusNotFound, "assistant %q has no version %d", a.ID, req.Version)
		}
		a.Current = req.Version
		return nil
	})
}

func (s *server) changeAssistant(w http.ResponseWriter, r *http.Request, change func(*threads.Assistant) error) error {
	id, err := s.savedID(r)
	if err != nil {
		return err
	}
	saved, err := s.threads.UpdateAssistant(r.Context(), id, change)
	if err != nil {
		return err
	}
	return web.WriteJSON(w, showAssistant(saved))
}

func (s *server) deleteAssistant(w http.ResponseWriter, r *http.Request) error {
	id, err := s.savedID(r)
	withThreads, badFlag := queryBool(r, "delete_threads")
	if err := cmp.Or(err, badFlag); err != nil {
		return err
	}
	if withThreads {
		return web.Invalid("delete_threads is not supported by this server: search for threads by the metadata assistant_id, and prune those")
	}
	if _, err := s.threads.Assistant(r.Context(), id); err != nil && !threads.IsDamage(err) {
		return err
	}
	// The crons go first, so that the request can be repeated after a failure.
	if err := s.deleteCronsOf(r.Context(), id); err != nil {
		return err
	}
	if err := s.threads.DeleteAssistant(r.Context(), id); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// deleteCronsOf deletes those of an assistant's crons that the caller reaches.
func (s *server) deleteCronsOf(ctx context.Context, id string) error {
	for schedule, err := range s.threads.Schedules(ctx) {
		if err == nil && cronAssistant(schedule) == id {
			err = s.threads.DeleteSchedule(ctx, schedule.ID)
		}
		if err := s.skipDamage(err); err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
			return err
		}
	}
	return nil
}
