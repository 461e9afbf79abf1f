// Serve runs a support agent behind package server, with a few approvals waiting
// on its page. The models are scripted, so it needs no key, and it keeps
// nothing once it stops.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
)

func main() {
	port := flag.String("port", "2024", "the `port` to listen on, at 127.0.0.1; 0 picks a free one")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *port, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, port string, out io.Writer) (err error) {
	fmt.Fprintln(out, "The models are scripted and the tools only pretend: nothing is refunded or sent.")
	support, err := newSupport(new(checkpoint.Memory)) // Use bolt.Open to keep threads across a restart.
	if err != nil {
		return err
	}
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"support": support}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, q.Shutdown(context.Background())) }()
	for _, t := range tickets {
		req := queue.Request{Graph: "support", Input: agent.Ask(t.text), Options: graph.Options{Thread: t.thread}}
		if _, err := q.Submit(ctx, req); err != nil {
			return err
		}
	}

	handler, err := server.New(q, server.Config{})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	fmt.Fprintf(out, "Open http://%s/ to answer the approvals. Ctrl-C stops.\n", listener.Addr())
	web := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		handler.Close()
		return web.Shutdown(context.Background())
	}
}
