package queue

import (
	"encoding/json"
	"fmt"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/model"
)

// decodeInput decodes an input for the graph with the given name.
func (q *Queue) decodeInput(name string, input json.RawMessage) (graph.Input, error) {
	g, err := q.graph(name)
	if err != nil {
		return graph.Input{}, err
	}
	return g.DecodeInput(input)
}

// renameMessages returns an encoded input whose messages have ids that begin with prefix.
// Encoding has fixed their ids, so a firing would otherwise replace the last one's messages.
func renameMessages(input json.RawMessage, prefix string) (json.RawMessage, error) {
	var fields map[string]json.RawMessage
	err := json.Unmarshal(input, &fields)
	if err != nil || fields["writes"] == nil {
		return input, err
	}
	var writes []channel.Recorded
	if err := json.Unmarshal(fields["writes"], &writes); err != nil {
		return nil, err
	}
	for i := range writes {
		w := &writes[i]
		if w.Kind != channel.Messages || w.Verb != channel.Put {
			continue
		}
		var m model.Message
		if err := json.Unmarshal(w.Value, &m); err != nil {
			return nil, err
		}
		m.ID = fmt.Sprintf("%s-%d", prefix, i+1)
		w.Key = m.ID
		w.Value, err = channel.Encode(&m)
		if err != nil {
			return nil, err
		}
	}
	fields["writes"], err = channel.Encode(writes)
	if err != nil {
		return nil, err
	}
	return channel.Encode(fields)
}
