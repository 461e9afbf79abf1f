package model_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

func Example() {
	var m model.Model = modeltest.Script(model.Assistant("Hello there.")) // or model.Named("provider:name")

	req := model.Request{System: "Be brief.", Messages: []model.Message{model.User("Greet me.")}}
	reply, err := m.Generate(context.Background(), req, func(d model.Delta) { fmt.Printf("%q\n", d.Text) })
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.Text())
	// Output:
	// "Hello "
	// "there."
	// Hello there.
}
