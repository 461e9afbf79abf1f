package openai_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/openai"
)

func Example() {
	// This stands in for a server such as vLLM or llama.cpp.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"Hel"}}]}`+"\n\n")
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"lo."},"finish_reason":"stop"}]}`+"\n\n")
	}))
	defer server.Close()

	m, err := openai.New(openai.Config{Model: "qwen3", BaseURL: server.URL + "/v1", Temperature: new(0.0)})
	if err != nil {
		log.Panic(err)
	}
	req := model.Request{Messages: []model.Message{model.User("Say hello.")}}
	reply, err := m.Generate(context.Background(), req, func(d model.Delta) { fmt.Printf("piece %q\n", d.Text) })
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(reply.Text())
	// Output:
	// piece "Hel"
	// piece "lo."
	// Hello.
}
