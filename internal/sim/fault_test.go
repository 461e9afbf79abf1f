package sim

import (
	"fmt"
	"slices"
	"sync"
)

// A site is a kind of operation at which a fault can strike.
type site string

const (
	atWrite site = "write"
	atRead  site = "read"
	atCall  site = "call" // of a model, or of a tool that needs a service
	atBank  site = "bank" // a payment

	atPayment site = "payment" // one that has just been made

	atInboxWrite site = "write to the inbox" // by AmendInbox, which also counts as a write
	atInboxRead  site = "read of the inbox"
	atIndex      site = "read of the due messages"
)

type faultKind string

const (
	killBefore   faultKind = "kill before it applies"
	killAfter    faultKind = "kill after it applies"
	unavailable  faultKind = "storage unavailable"
	lostReply    faultKind = "storage unavailable after it applies"
	full         faultKind = "storage full"
	outage       faultKind = "outage"
	rateLimit    faultKind = "rate limit"
	badKey       faultKind = "bad key"
	brokenStream faultKind = "broken stream"
	mendedStream faultKind = "broken stream, which the adapter retries"
	bankDown     faultKind = "bank down"
)

// A fault lets some operations at its site pass, and strikes those that follow.
type fault struct {
	kind    faultKind
	site    site
	passes  int
	strikes int
}

func (f *fault) String() string {
	return fmt.Sprintf("%s %d (x%d): %s", f.site, f.passes+1, f.strikes, f.kind)
}

func randomFault(d dice) *fault {
	passes := d.IntN(pick(d, 3, 8, 20))
	strikes := pick(d, 1, 1, 2, 4)
	switch d.IntN(19) {
	case 0, 1, 2, 3:
		return &fault{pick(d, killBefore, killAfter), atWrite, passes, 1}
	case 4, 5:
		if d.chance(10) {
			strikes = 20 // This outlasts any fixed number of tries.
		}
		return &fault{pick(d, unavailable, lostReply, full), atWrite, passes, strikes}
	case 6:
		return &fault{unavailable, atRead, passes, 1}
	case 9:
		return &fault{unavailable, atInboxRead, passes / 3, strikes}
	case 13:
		return &fault{unavailable, atIndex, pick(d, 0, 0, 1), strikes}
	case 10:
		return &fault{pick(d, killBefore, killAfter), atInboxWrite, pick(d, 0, 0, 1, 2), 1}
	case 11:
		return &fault{pick(d, unavailable, lostReply, full), atInboxWrite, pick(d, 0, 0, 1, 2), strikes}
	case 12:
		return &fault{killAfter, atPayment, 0, 1}
	case 7, 8:
		return &fault{bankDown, atBank, pick(d, 0, 0, 1), strikes}
	default:
		return &fault{pick(d, outage, rateLimit, badKey, brokenStream, mendedStream), atCall, passes / 2, strikes}
	}
}

// faults are those of the driver's current move.
type faults struct {
	mu     sync.Mutex
	armed  []*fault
	struck []site
}

// arm replaces the faults, and forgets where earlier ones struck.
func (f *faults) arm(armed ...*fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.armed, f.struck = armed, nil
}

// disarm stops the faults, and returns the sites at which they have struck.
func (f *faults) disarm() []site {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.armed = nil
	return slices.Clone(f.struck)
}

// strike counts an operation, and returns the fault that it meets, or "".
func (f *faults) strike(at site) faultKind {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, armed := range f.armed {
		switch {
		case armed.site != at:
		case armed.passes > 0:
			armed.passes--
		case armed.strikes > 0:
			armed.strikes--
			f.struck = append(f.struck, at)
			return armed.kind
		}
	}
	return ""
}

func (f *faults) haveStruck() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.struck) > 0
}
