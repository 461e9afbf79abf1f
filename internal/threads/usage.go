package threads

import "github.com/deepgraph-go/deepgraph/graph"

// Usage is what was spent on models: in all, by agent, and for one run by the
// model that answered. Its JSON is part of the API and of the command's output.
type Usage struct {
	Account
	Agents map[string]Account `json:"agents"`
	Models map[string]Account `json:"models,omitzero"` // The keys are "provider:model".
}

// An Account is a [graph.Usage] whose JSON has every key.
type Account struct {
	Calls      int64   `json:"calls"`
	Input      int64   `json:"input"`
	Output     int64   `json:"output"`
	CacheRead  int64   `json:"cache_read"`
	CacheWrite int64   `json:"cache_write"`
	Reasoning  int64   `json:"reasoning"`
	Cost       float64 `json:"cost"` // A model with no price adds no cost.
}

// RunUsage returns what the latest run has spent. The snapshot may be nil.
func RunUsage(snap *graph.Snapshot) Usage {
	if snap == nil {
		snap = new(graph.Snapshot)
	}
	return Usage{Account: accountOf(snap.Usage.Total()), Agents: accountsOf(snap.Usage), Models: accountsOf(snap.ModelUsage)}
}

// ThreadUsage returns what all of a thread's runs have spent. The snapshot may be nil.
func ThreadUsage(snap *graph.Snapshot) Usage {
	if snap == nil {
		snap = new(graph.Snapshot)
	}
	return Usage{Account: accountOf(snap.ThreadUsage.Total()), Agents: accountsOf(snap.ThreadUsage)}
}

func accountOf(u graph.Usage) Account {
	return Account{u.Calls, u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Reasoning, u.Cost}
}

func accountsOf(accounts graph.Accounts) map[string]Account {
	out := make(map[string]Account, len(accounts))
	for name, spent := range accounts {
		out[name] = accountOf(spent)
	}
	return out
}
