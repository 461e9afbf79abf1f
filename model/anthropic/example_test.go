package anthropic_test

import (
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/model/anthropic"
)

func Example() {
	// Leave out APIKey to use $ANTHROPIC_API_KEY.
	m, err := anthropic.New(anthropic.Config{Model: "claude-sonnet-5-5", APIKey: "sk-ant-example", ReasoningEffort: "medium"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.Info(), m.Info().ContextWindow)
	// Output: anthropic:claude-sonnet-5-5 1000000
}
