package langchain_test

import (
	"context"
	"fmt"

	"github.com/tmc/langchaingo/llms/fake"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/langchain"
)

func ExampleModel() {
	m := langchain.Model(fake.NewFakeLLM([]string{"Hello."}), langchain.Config{Model: "greeter"})
	reply, err := m.Generate(context.Background(), model.Request{Messages: []model.Message{model.User("Hi.")}}, nil)
	fmt.Println(m.Info(), reply.Text(), err)
	// Output: fake:greeter Hello. <nil>
}
