package threads

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/queue"
)

// Input returns the writes of the input of a run that the service has returned, apart from those
// to internal channels. It returns nil if the run has none, or they have gone with its events.
func (s *Service) Input(ctx context.Context, run queue.Run) ([]channel.Recorded, error) {
	req, err := s.queue.Request(ctx, run.Thread, run.ID)
	if IsDamage(err) || errors.Is(err, checkpoint.ErrNotFound) || errors.Is(err, graph.ErrChanged) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	in, err := s.intentOf(&req)
	if err != nil || in.Mode != modeNew {
		return nil, err
	}
	var listed struct {
		Properties map[string]json.RawMessage `json:"properties"`
	}
	values, _ := s.graphs[run.Graph].Schemas()
	if err := json.Unmarshal(values, &listed); err != nil {
		return nil, err
	}
	var writes []channel.Recorded
	for _, raw := range in.Writes {
		var w channel.Recorded
		if err := json.Unmarshal(raw, &w); err != nil {
			return nil, err
		}
		if listed.Properties[w.Channel] != nil {
			writes = append(writes, w)
		}
	}
	return writes, nil
}
