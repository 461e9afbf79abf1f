package graphtest

import "sync"

// Effects stands for the world outside a graph, which a crash does not undo. It is safe for
// concurrent use. Name an effect so that it differs from others of its kind, as in "charge 7".
type Effects struct {
	log     *effectLog
	process *process
}

// An effectLog has what the processes of one trial have done.
type effectLog struct {
	mu     sync.Mutex
	counts map[string]int
	keys   map[keyedEffect]bool
}

type keyedEffect struct{ effect, key string }

// Do notes that an effect has happened.
func (e *Effects) Do(effect string) { e.DoOnce(effect, "") }

// DoOnce is Do for a service that takes an idempotency key, and ignores a request whose
// key it has seen. An empty key is none.
func (e *Effects) DoOnce(effect, key string) {
	log := e.log
	log.mu.Lock()
	defer log.mu.Unlock()
	if e.process.dead.Load() || key != "" && log.keys[keyedEffect{effect, key}] {
		return
	}
	if log.counts == nil {
		log.counts = map[string]int{}
		log.keys = map[keyedEffect]bool{}
	}
	log.counts[effect]++
	log.keys[keyedEffect{effect, key}] = true
}

// Count returns how often an effect has happened, for code that looks before it acts again.
func (e *Effects) Count(effect string) int {
	e.log.mu.Lock()
	defer e.log.mu.Unlock()
	return e.log.counts[effect]
}
