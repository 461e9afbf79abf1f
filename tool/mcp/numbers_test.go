package mcp

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// addOrder adds a tool that takes only one id, and gives it back beside a summary.
func addOrder(s *sdk.Server) {
	add(s, &sdk.Tool{Name: "order", InputSchema: json.RawMessage(`{"type":"object","properties":{"id":{"enum":[9007199254740993],"maximum":9007199254740993}}}`)},
		func(_ context.Context, args json.RawMessage) (*sdk.CallToolResult, error) {
			res, err := text("Found.")
			res.StructuredContent = args
			return res, err
		})
}

func TestLongIntegersStayExact(t *testing.T) {
	eachTransport(t, func(t *testing.T, s Server, _ lines) {
		const args = `{"id":9007199254740993,"more":[-18446744073709551617,0.1234567890123456,"\"12345678901234567"]}`
		if got := mustRun(t, connect(t, s), "order", args); got != "Found.\n"+args {
			t.Errorf("got %s", got)
		}
	})
}

func TestNumberMarker(t *testing.T) {
	const (
		before = "id: 12345678901234567\n: it's 5\" long\ndata: {\"id\":12345678901234567,\"r\":{\"ttlMs\":12345678901234567,\"s\":{\"a\\\\\":"
		after  = ",\"b\":[true,1e300,123456789012345]}}}\n\n"
	)
	in := iotest.OneByteReader(strings.NewReader(before + "12345678901234567" + after))
	if err := iotest.TestReader(&numberMarker{ReadCloser: io.NopCloser(in)}, []byte(before+`"\u0000n:12345678901234567"`+after)); err != nil {
		t.Error(err)
	}
}
