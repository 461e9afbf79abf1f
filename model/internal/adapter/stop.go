package adapter

import (
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// StopOf reads the finish reason of a Chat Completions server or a langchaingo
// client, each of which spells it its own way. A reason that is not known to
// mean a whole reply is an error.
func StopOf(reason string) (model.Stop, error) {
	word := strings.ToLower(strings.ReplaceAll(reason, "_", ""))
	switch strings.TrimPrefix(word, "finishreason") {
	case "stop", "toolcalls", "toolcall", "tooluse", "functioncall", "endturn", "stopsequence",
		"eos", "eostoken", "end", "complete", "completed", "finish", "finished", "normal":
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
