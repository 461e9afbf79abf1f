package adapter

import (
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// Finish sets Stop from a finish reason, which each server and langchaingo client
// spells its own way. A reason that is not known to mean a whole reply is an
// error. A reply that was cut off stays so, whatever reason follows.
func (r *Reply) Finish(reason string) error {
	stop, err := stopOf(reason)
	if stop == model.StopMissingCall {
		r.announcedCall = true
		stop = model.StopEnd
	}
	if r.Stop != model.StopLength {
		r.Stop = stop
	}
	return err
}

// stopOf returns what a finish reason means for a reply that has no call.
func stopOf(reason string) (model.Stop, error) {
	word := strings.ToLower(strings.ReplaceAll(reason, "_", ""))
	switch strings.TrimPrefix(word, "finishreason") {
	case "toolcalls", "toolcall", "tooluse", "functioncall":
		return model.StopMissingCall, nil
	case "stop", "endturn", "stopsequence", "eos", "eostoken", "end", "complete", "completed", "finish", "finished", "normal":
		return model.StopEnd, nil
	case "length", "modellength", "maxtokens", "maxoutputtokens":
		return model.StopLength, nil
	case "contentfilter", "contentfiltered", "guardrailintervened", "refusal", "sensitive", "safety", "recitation", "prohibitedcontent":
		return "", Errorf(model.ErrRefusal, "the reply was blocked (%s)", reason)
	case "modelcontextwindowexceeded":
		return "", Errorf(model.ErrOverflow, "the window filled up during the reply")
	}
	return "", Errorf(model.ErrUnavailable, "the reply stopped unfinished (%s)", reason)
}
