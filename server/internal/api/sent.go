package api

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// This file tells what a run was sent, for its kwargs. A small request is kept in the run's
// data, and a large input is read back from the queue, which needs it anyway.

// maxSentData bounds a run's data with what it was sent, since each change of the run rewrites that.
const maxSentData = 4 << 10

// withSent returns a run's data with its request's input or command, if those fit.
func withSent(stored json.RawMessage, req *wire.RunRequest) json.RawMessage {
	var data runData
	_ = json.Unmarshal(stored, &data) // It has just been encoded.
	data.Sent = wire.Object{"input": nil}

	// What was decoded from JSON encodes.
	if isStart(req) {
		data.Sent["input"], _ = json.Marshal(req.Input)
	} else if req.Command != nil {
		data.Sent["command"], _ = json.Marshal(req.Command)
	}
	larger, _ := json.Marshal(data)
	if len(larger) > maxSentData {
		return stored
	}
	return larger
}

// addInput gives a run whose data lacks its input the values that it writes, while those are kept.
func (s *server) addInput(ctx context.Context, shown *wire.Run, run queue.Run) error {
	if dataOf(run).Sent != nil {
		return nil
	}
	writes, err := s.threads.Input(ctx, run)
	if err != nil || len(writes) == 0 {
		return err
	}
	byChannel := map[string][]channel.Recorded{}
	for _, w := range writes {
		byChannel[w.Channel] = append(byChannel[w.Channel], w)
	}
	input := wire.Object{}
	for name, writes := range byChannel {
		input[name], err = valueOf(writes)
		if err != nil {
			return err
		}
	}
	shown.Kwargs["input"], err = json.Marshal(input)
	return err
}

// valueOf returns the value that a client would send for some writes to one channel.
func valueOf(writes []channel.Recorded) (json.RawMessage, error) {
	switch last := writes[len(writes)-1]; last.Kind {
	case channel.Messages:
		return messagesOf(writes)
	case channel.Map:
		entries := wire.Object{}
		for _, w := range writes {
			if w.Verb == channel.Put || w.Verb == channel.Delete {
				entries[w.Key] = w.Value
			}
		}
		return json.Marshal(entries)
	case channel.List:
		items := []json.RawMessage{}
		for _, w := range writes {
			if w.Verb == channel.Put {
				items = append(items, w.Value)
			}
		}
		return json.Marshal(items)
	default:
		return last.Value, nil
	}
}

func messagesOf(writes []channel.Recorded) (json.RawMessage, error) {
	messages := []wire.Message{}
	for _, w := range writes {
		switch w.Verb {
		case channel.Put:
			var m model.Message
			if err := json.Unmarshal(w.Value, &m); err != nil {
				return nil, err
			}
			messages = append(messages, wire.FromMessage(m))
		case channel.Delete, channel.Clear:
			messages = append(messages, removalOf(cmp.Or(w.Key, wire.RemoveAll)))
		}
	}
	return json.Marshal(messages)
}
