package deepagent_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	_ "github.com/deepgraph-go/deepgraph/model/openai"
	"github.com/deepgraph-go/deepgraph/tool"
)

type chatMessage struct {
	Role       string
	Content    string
	ToolCallID string `json:"tool_call_id"`
}

// chatServer speaks Chat Completions. It has the coordinator delegate and
// billing refund, and each repeat the result that it gets.
type chatServer struct {
	mu    sync.Mutex
	turns []string
}

func (s *chatServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var req struct {
		Model    string
		Messages []chatMessage
	}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil || r.URL.Path != "/v1/chat/completions" ||
		r.Header.Get("Authorization") != "Bearer test-key" || req.Model != "org/some:model" {
		http.Error(w, fmt.Sprintf(`{"error":{"message":%q}}`, fmt.Sprint("unexpected request: ", err)), http.StatusBadRequest)
		return
	}
	who, next := "lead", task("call_0", "billing", "Refund order 7.")
	if strings.HasPrefix(req.Messages[0].Content, "You are billing.") {
		who, next = "billing", call("call_0", "refund", `{"text":"order 7"}`)
	}
	last := req.Messages[len(req.Messages)-1]
	s.mu.Lock()
	s.turns = append(s.turns, fmt.Sprintf("%s has %d after %s%s", who, len(req.Messages), last.Role, last.ToolCallID))
	s.mu.Unlock()

	w.Header().Set("Content-Type", "text/event-stream")
	send := func(format string, args ...any) {
		fmt.Fprintf(w, `data: {"choices":[{"index":0,`+format+"}]}\n\n", args...)
	}
	if last.Role == "tool" {
		send(`"delta":{"content":%q}`, who+" says: ")
		send(`"delta":{"content":%q},"finish_reason":"stop"`, last.Content)
	} else {
		send(`"delta":{"tool_calls":[{"index":0,"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}]}`, next.ID, next.Name, next.Args[:5])
		send(`"delta":{"tool_calls":[{"index":0,"function":{"arguments":%q}}]},"finish_reason":"tool_calls"`, next.Args[5:])
	}
	fmt.Fprint(w, `data: {"choices":[],"usage":{"prompt_tokens":20,"completion_tokens":5}}`+"\n\ndata: [DONE]\n\n")
}

func TestWholeFlowOverHTTP(t *testing.T) {
	var chat chatServer
	server := httptest.NewServer(&chat)
	defer server.Close()
	t.Setenv("OPENAI_BASE_URL", server.URL+"/v1")
	t.Setenv("OPENAI_API_KEY", "test-key")

	var calls tally
	billing := worker("billing")
	billing.Tools, billing.InterruptOn = []tool.Tool{calls.tool("refund")}, agent.Gate("refund")
	restart := restarter(t, deepagent.Config{Model: model.Named("openai:org/some:model"), SystemPrompt: "You lead.", SubAgents: []deepagent.SubAgent{billing}})
	a := wantApprovals(t, invoke(t, restart(), agent.Ask("I want my money back.")), 1)[0]
	calls.want(t)

	snap := invoke(t, restart(), graph.Resume(a.Approve()))
	calls.want(t, "refund order 7")
	if got := agent.Answer(snap); got != "lead says: billing says: refund result order 7" || snap.Usage["billing"].Total() != 50 {
		t.Errorf("answer %q with usage %+v", got, snap.Usage)
	}
	if want := []string{"lead has 2 after user", "billing has 2 after user", "billing has 4 after toolcall_0", "lead has 4 after toolcall_0"}; !slices.Equal(chat.turns, want) {
		t.Errorf("requests %q, want %q", chat.turns, want)
	}
}
