package webhook

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// The values are those that the specification's own libraries are tested with.
func TestSignatureMatchesTheSpecification(t *testing.T) {
	key, err := ParseKey("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	if err != nil {
		t.Fatal(err)
	}
	got := key.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`))
	if want := "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFailuresFollowNoRedirectAndHideTheURL(t *testing.T) {
	var followed atomic.Bool
	mux := http.NewServeMux()
	mux.Handle("/secret/moved", http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect))
	mux.HandleFunc("/secret/cut", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	mux.HandleFunc("/elsewhere", func(http.ResponseWriter, *http.Request) { followed.Store(true) })
	receiver := httptest.NewServer(mux)
	defer receiver.Close()
	for path, want := range map[string]string{"moved": "redirects are not followed", "missing": "404", "cut": "EOF"} {
		err := Sender{URL: receiver.URL + "/secret/" + path}.Send(t.Context(), queue.Notice{ID: "n"})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q and no URL", path, err, want)
		}
	}
	if followed.Load() {
		t.Error("the redirect was followed")
	}
}

func TestEventHasTheErrorAndNoHugeValue(t *testing.T) {
	at := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	body, err := json.Marshal(eventOf(queue.Notice{
		Run:        queue.Run{Thread: "t", ID: "r", Status: queue.Failed, Err: errors.New("out of ink"), Updated: at},
		Interrupts: []graph.Interrupt{{ID: "i", Key: "k", Value: json.RawMessage(strings.Repeat("1", maxField+1)), Deadline: at}},
	}))
	want := `{"type":"run.failed","timestamp":"2030-01-02T03:04:05Z","data":{"thread_id":"t","run_id":"r","status":"failed","error":"out of ink",` +
		`"approvals":[],"questions":[{"id":"i","key":"k","deadline":"2030-01-02T03:04:05Z"}]}}`
	if err != nil || string(body) != want {
		t.Errorf("got %.500s (%v)\nwant %s", body, err, want)
	}
}
