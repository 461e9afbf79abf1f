package agentfile

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deepgraph-go/deepgraph/model"
)

const head = "model: test:m\n"

var providers = map[string]Provider{
	"test": func(s ModelSettings) (model.Model, error) {
		return absentModel{Provider: "test", Name: s.Name, NativeOutput: s.Name == "native"}, nil
	},
	"keyless": func(ModelSettings) (model.Model, error) { return nil, fmt.Errorf("no key: %w", model.ErrAuth) },
}

func write(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "agent.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, text string) *File {
	t.Helper()
	f, err := Load(write(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func open(t *testing.T, text string, purpose Purpose) *Agent {
	t.Helper()
	a, err := load(t, text).Open(t.Context(), Options{Purpose: purpose, Providers: providers})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	return a
}

// refusal returns why text cannot be run, with the file's folder left out.
func refusal(t *testing.T, text string) string {
	t.Helper()
	path := write(t, text)
	f, err := Load(path)
	if err == nil {
		var a *Agent
		if a, err = f.Open(t.Context(), Options{Providers: providers}); err == nil {
			a.Close()
			return "accepted"
		}
	}
	if _, ok := err.(*Error); !ok { //nolint:errorlint // it is never wrapped
		t.Errorf("%v is a %T, want an *Error", err, err)
	}
	return strings.ReplaceAll(err.Error(), filepath.Dir(path)+string(filepath.Separator), "")
}

// serve starts an MCP server with the tools, and returns the line that names it.
func serve(t *testing.T, tools ...string) string {
	server := sdk.NewServer(&sdk.Implementation{Name: "shop"}, nil)
	for _, name := range tools {
		server.AddTool(&sdk.Tool{Name: name, Description: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
	}
	web := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(web.Close)
	return fmt.Sprintf("mcp_servers: {shop: {url: %q}}\n", web.URL)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}
