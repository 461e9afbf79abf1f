package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// NewOllama returns a model served by Ollama. BaseURL defaults to the server at
// $OLLAMA_HOST or on this machine, and OpenAI's variables are not read.
//
// Unless API is set, the model speaks Ollama's own API, because only there can
// the server be told to refuse a conversation that does not fit, and not to
// drop its start. ContextWindow is sent as num_ctx. Without it the server
// chooses, and [model.Info] has its choice after the first call.
func NewOllama(cfg Config) (model.Model, error) {
	if cfg.BaseURL == "" {
		host, err := ollamaHost()
		if err != nil {
			return nil, fmt.Errorf("ollama:%s: %w", cfg.Model, err)
		}
		cfg.BaseURL = host
	}
	// Ollama's own clients take its address without the path.
	u, err := url.Parse(cfg.BaseURL)
	if err == nil && u.Host != "" && !strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/v1") {
		cfg.BaseURL = u.JoinPath("v1").String()
	}
	m, err := open(adapter.Provider{Name: "ollama", URL: "http://localhost:11434/v1"}, cfg)
	if err != nil {
		return nil, err
	}
	if cfg.API == "" {
		m.client.Optional |= adapter.NativeAPI
	}
	// The server's setting decides the window, whatever the model could take.
	m.info.ContextWindow = cfg.ContextWindow
	return newOllama(m, cfg.API == ""), nil
}

// ollamaPort is the port on which Ollama listens by default.
const ollamaPort = "11434"

// ollamaHost returns the URL in OLLAMA_HOST, or "" if it is not set. The
// variable is a URL, or a host with or without its port.
func ollamaHost() (string, error) {
	host := strings.TrimSpace(os.Getenv("OLLAMA_HOST"))
	if host == "" {
		return "", nil
	}
	bare := !strings.Contains(host, "://")
	if bare {
		host = "http://" + host
	}
	u, err := url.Parse(host)
	if err != nil {
		return "", errors.New("OLLAMA_HOST is neither a host nor a URL")
	}
	if bare {
		u.Host = net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), ollamaPort))
	}
	return u.String(), nil
}

// An ollama is a model whose window is a setting of its server.
type ollama struct {
	llm *llm
	// native is set if the model tries Ollama's own API first.
	native bool
	// window is what the server last reported, or else what was configured.
	window atomic.Int64
}

func newOllama(m *llm, native bool) *ollama {
	o := &ollama{llm: m, native: native}
	o.window.Store(int64(m.info.ContextWindow))
	return o
}

func (o *ollama) Info() model.Info {
	info := o.llm.info
	info.ContextWindow = int(o.window.Load())
	return info
}

func (o *ollama) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	reply, err := o.llm.client.Generate(ctx, req, emit, o.try)
	if errors.Is(err, model.ErrOverflow) {
		o.askWindow(ctx)
		if e, ok := errors.AsType[*model.Error](err); ok {
			e.Message += " (" + o.windowAdvice() + ")"
		}
	}
	return reply, err
}

// windowAdvice says how to enlarge the window. Only Ollama's own API can set it.
func (o *ollama) windowAdvice() string {
	if o.native {
		return "to give Ollama a larger window, set ContextWindow, or context_window in an agent file"
	}
	return "if the server is Ollama, start it with a larger OLLAMA_CONTEXT_LENGTH"
}

func (o *ollama) try(ctx context.Context, p *adapter.Prompt, reply *adapter.Reply) error {
	native := o.native && !p.Refused.Has(adapter.NativeAPI)
	send := o.llm.try
	if native {
		send = o.chat
	}
	err := send(ctx, p, reply)
	if err != nil || reply.Stop == "" {
		return err
	}
	o.askWindow(ctx)
	// Ollama gives the same reason for a full window as for the output limit.
	window := o.window.Load()
	if reply.Stop == model.StopLength && window > 0 && reply.Usage.Total() >= window {
		return adapter.Errorf(model.ErrOverflow, "the window filled up during the reply")
	}
	if !native && window > 0 && leastTokens(p.History) > window {
		return adapter.Errorf(model.ErrOverflow, "the conversation exceeds the window of %d tokens, so the server dropped its start", window)
	}
	return nil
}

// leastTokens returns a low estimate of a history's size. Prose takes about four
// bytes a token, and code takes fewer.
func leastTokens(h adapter.History) int64 {
	const mostBytesPerToken = 6
	size := len(h.System)
	for _, t := range h.Turns {
		size += len(adapter.Text(t.Parts))
		for _, r := range t.Results {
			size += len(r.Text())
		}
	}
	return int64(size / mostBytesPerToken)
}

// askWindow asks the server with what window it has loaded the model. If it
// does not say, the window stays as it was.
func (o *ollama) askWindow(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	resp, err := o.llm.do(ctx, http.MethodGet, "../api/ps", nil)
	if err != nil {
		return
	}
	defer resp.Body.Close() //nolint:errcheck // it was only read
	var running struct {
		Models []struct {
			Name   string `json:"name"`
			Window int64  `json:"context_length"`
		} `json:"models"`
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxEvent)).Decode(&running); err != nil {
		return
	}
	name := o.llm.cfg.Model
	for _, m := range running.Models {
		if m.Window > 0 && (strings.EqualFold(m.Name, name) || strings.EqualFold(m.Name, name+":latest")) {
			o.window.Store(m.Window)
		}
	}
}
