package api

import (
	"errors"
	"net/http"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

const signalForm = `a signal is sent like {"value": ..., "id": "an optional id, under which it counts once"}`

func (s *server) sendSignal(w http.ResponseWriter, r *http.Request) error {
	d, err := readDelivery(w, r)
	if err != nil {
		return err
	}
	t, err := s.namedThread(r)
	if err != nil {
		return err
	}
	err = t.Signal(r.Context(), d)
	if errors.Is(err, graph.ErrLimit) {
		return web.Refuse(http.StatusRequestEntityTooLarge, "%w", err)
	}
	if err != nil {
		return err
	}
	w.WriteHeader(http.StatusAccepted)
	return nil
}

// readDelivery refuses keys that it does not know, since a signal whose id was
// misspelt would count twice.
func readDelivery(w http.ResponseWriter, r *http.Request) (graph.Delivery, error) {
	d := graph.Delivery{Signal: r.PathValue("signal")}
	var body wire.Object
	if err := web.ReadJSON(w, r, &body); err != nil {
		return d, err
	}
	for key := range body {
		if key != "id" && key != "value" {
			return d, web.Invalid("unknown key %.64q: %s", key, signalForm)
		}
	}
	d.Value = body["value"]
	if d.Value == nil {
		return d, web.Invalid("there is no value: %s", signalForm)
	}
	if body["id"] == nil {
		return d, nil
	}
	err := web.Decode("id", body["id"], &d.ID)
	return d, err
}
