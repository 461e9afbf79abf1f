// Serve is a small support desk behind package server. Two customers each have their
// own tickets and memory, and a reviewer must approve a refund within two days.
//
// The model is scripted, so it needs no key. Everything is in one file, so the desk
// goes on where it was after a kill.
package main

import (
	"context"
	"crypto/rand"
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
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/server"
)

var people = []server.Principal{{Name: "ana"}, {Name: "bo"}, {Name: "reviewer", Role: agent.RoleReviewer}}

func main() {
	port := flag.String("port", "2024", "the `port` to listen on, at 127.0.0.1; 0 picks a free one")
	path := flag.String("db", "desk.db", "the `file` that holds the desk")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *path, *port, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path, port string, out io.Writer) (err error) {
	fmt.Fprintln(out, "The model is scripted and the tools only pretend: nothing is refunded or sent.")
	db, err := bolt.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	q, err := openDesk(ctx, support(db))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, q.Shutdown(context.Background())) }()

	tokens := map[string]server.Principal{}
	for _, person := range people {
		token := rand.Text()
		tokens[token] = person
		fmt.Fprintf(out, "The token of %s is %s\n", person.Name, token)
	}
	handler, err := server.New(q, server.Config{Tokens: tokens})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	fmt.Fprintf(out, "Open http://%s/ with one of them. Ctrl-C stops.\n", listener.Addr())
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
