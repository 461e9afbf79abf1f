package page

import (
	"net/http"
	"strconv"
	"time"

	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// maxWaiting is how many asks one request may list.
const maxWaiting = 5000

// A backlog is the asks that have waited longest, in that order.
type backlog struct {
	Asks    []waitingAsk `json:"asks"`
	Total   int          `json:"total"`
	Damaged int          `json:"damaged"` // Damaged counts the threads that could not be read.
}

type waitingAsk struct {
	Thread head      `json:"thread"`
	ID     string    `json:"id"`
	Asked  time.Time `json:"asked"`
}

func (s *server) listWaiting(w http.ResponseWriter, r *http.Request) error {
	limit, err := strconv.Atoi(r.FormValue("limit"))
	if err != nil || limit < 1 || limit > maxWaiting {
		return web.Invalid("limit must be a number from 1 to %d", maxWaiting)
	}
	asks, damaged, err := s.backlog.Asks(r.Context())
	if err != nil {
		return err
	}
	list := backlog{Asks: []waitingAsk{}, Total: len(asks), Damaged: damaged}
	for _, a := range asks[:min(limit, len(asks))] {
		list.Asks = append(list.Asks, waitingAsk{headOf(&a.Head), a.ID, a.Asked})
	}
	return web.WriteJSON(w, list)
}
