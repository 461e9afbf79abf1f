package gemini_test

import (
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/model/gemini"
)

func Example() {
	// Leave out APIKey to use $GOOGLE_API_KEY.
	m, err := gemini.New(gemini.Config{Model: "gemini-3.5-flash", APIKey: "example", ReasoningEffort: "low"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.Info(), m.Info().ContextWindow)
	// Output: google_genai:gemini-3.5-flash 1048576
}
