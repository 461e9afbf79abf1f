//go:build load && linux

package load

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

var (
	runs   = flag.Int("runs", 1000, "how many runs stream at once")
	tokens = flag.Int("tokens", 50, "the length of each run's answer")
	pace   = flag.Duration("pace", 100*time.Millisecond, "the time between tokens")
	serve  = flag.String("serve", "", "be the server, on this database")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *serve == "" {
		m.Run()
	} else if err := beServer(); err != nil {
		log.Fatal(err)
	}
}

// beServer prints its address, and serves until its input is closed.
func beServer() error {
	db, err := bolt.Open(*serve)
	if err != nil {
		return err
	}
	lookup := tool.New("lookup", "Look something up.", func(context.Context, struct{}) (string, error) { return "found", nil })
	g, err := deepagent.New(deepagent.Config{Model: &clock{all: make(chan struct{})}, Tools: []tool.Tool{lookup}, Checkpointer: db})
	if err != nil {
		return err
	}
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"agent": g}, Concurrency: *runs})
	if err != nil {
		return err
	}
	handler, err := server.New(q, server.Config{})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() { log.Fatal(http.Serve(listener, handler)) }()
	fmt.Println(listener.Addr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err // without closing anything, so the file has only what was committed
}

// clock is a model that calls a tool, and then answers with the time of each
// token. It begins no answer until every run has asked for one, so they cannot
// finish unless they are all under way at once.
type clock struct {
	asked atomic.Int64
	all   chan struct{}
}

func (*clock) Info() model.Info { return model.Info{Provider: "test", Name: "clock"} }

func (c *clock) Generate(_ context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	if req.Messages[len(req.Messages)-1].Role != model.RoleTool {
		return model.Assistant("", model.Call{Name: "lookup", Args: "{}"}), nil
	}
	if c.asked.Add(1) == int64(*runs) {
		close(c.all)
	}
	<-c.all
	var text strings.Builder
	for range *tokens {
		time.Sleep(*pace)
		token := fmt.Sprint(time.Now().UnixMicro(), " ")
		text.WriteString(token)
		emit(model.Delta{Kind: model.PartText, Text: token})
	}
	return model.Assistant(text.String()), nil
}

// A reading is what one client saw.
type reading struct {
	acknowledged time.Duration   // from its request to the response's header
	delays       []time.Duration // from the model to the client, for each token
	ended        time.Duration   // from the model's last token to the end event
	text         string
	err          error
}

func (r *reading) stream(ctx context.Context, url string) error {
	const body = `{"assistant_id":"agent","if_not_exists":"create","input":{"messages":["Go."]},"stream_mode":["messages-tuple","values"]}`
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	last := time.Now()
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close() //nolint:errcheck // it is only read
	r.acknowledged = time.Since(last)
	lines, event := bufio.NewScanner(resp.Body), ""
	for lines.Scan() {
		switch field, value, _ := strings.Cut(lines.Text(), ": "); {
		case field == "event":
			event = value
		case field == "data" && event == "end" && strings.Contains(value, `"success"`):
			r.ended = time.Since(last)
			return nil
		case field == "data" && event == "messages":
			var pair [1]struct{ Type, Content string }
			if err := json.Unmarshal([]byte(value), &pair); err != nil {
				return err
			}
			if micros, err := strconv.ParseInt(strings.TrimSpace(pair[0].Content), 10, 64); err == nil {
				last = time.UnixMicro(micros)
				r.text, r.delays = r.text+pair[0].Content, append(r.delays, time.Since(last))
			}
		}
	}
	return errors.Join(fmt.Errorf("status %d, and no successful end after %q", resp.StatusCode, event), lines.Err())
}

func TestLoad(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	file := filepath.Join(t.TempDir(), "load.db")
	cmd := exec.CommandContext(ctx, os.Args[0], slices.Concat(os.Args[1:], []string{"-serve", file})...)
	cmd.Stderr = os.Stderr
	stop, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	var addr string
	_, err = fmt.Fscanln(out, &addr)
	must(t, err)

	start, readings := time.Now(), make([]reading, *runs)
	var clients sync.WaitGroup
	for i := range readings {
		clients.Go(func() {
			if readings[i].err = readings[i].stream(ctx, fmt.Sprintf("http://%s/threads/%d/runs/stream", addr, i)); readings[i].err != nil {
				t.Errorf("run %d: %v", i, readings[i].err)
				cancel() // or the others would wait for it
			}
		})
	}
	clients.Wait()
	elapsed := time.Since(start)
	must(t, stop.Close())
	must(t, cmd.Wait())

	db, err := bolt.OpenReadOnly(file)
	must(t, err)
	defer db.Close() //nolint:errcheck // it is only read
	var acknowledged, delays, ended []time.Duration
	lost := 0
	for i, r := range readings {
		snap, err := graph.Archive{Saver: db}.State(ctx, graph.Options{Thread: strconv.Itoa(i)})
		must(t, err)
		if stored := state.Messages.Get(snap); snap.Status != checkpoint.Done || len(stored) != 4 || stored[3].Text() != r.text || len(r.delays) != *tokens {
			t.Errorf("run %d is %s with %d messages, and its client got %d tokens", i, snap.Status, len(stored), len(r.delays))
			lost++
		}
		acknowledged, delays, ended = append(acknowledged, r.acknowledged), append(delays, r.delays...), append(ended, r.ended)
	}
	usage := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	t.Logf("%d runs at once, %d lost, %d tokens, in %v", *runs, lost, len(delays), elapsed.Round(time.Millisecond))
	t.Logf("server: %d MiB resident at most, %v of CPU", usage.Maxrss>>10, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Round(time.Millisecond))
	t.Log("request to acknowledgement:", percentiles(acknowledged))
	t.Log("model's token to client:   ", percentiles(delays))
	t.Log("last token to end of run:  ", percentiles(ended))
}

func percentiles(all []time.Duration) string {
	slices.Sort(all)
	at := func(percent int) time.Duration { return all[(len(all)-1)*percent/100].Round(time.Millisecond) }
	return fmt.Sprintf("p50 %v, p99 %v, max %v", at(50), at(99), at(100))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
