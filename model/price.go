package model

import "cmp"

// A Price is what a model charges for a million tokens, in any one currency. A
// cache price that is zero is taken to be that of other input.
type Price struct {
	Input, Output         float64
	CacheRead, CacheWrite float64
}

// Cost returns what u comes to.
func (p Price) Cost(u Usage) float64 {
	uncached := max(u.Input-u.CacheRead-u.CacheWrite, 0)
	cost := float64(uncached) * p.Input
	cost += float64(u.CacheRead) * cmp.Or(p.CacheRead, p.Input)
	cost += float64(u.CacheWrite) * cmp.Or(p.CacheWrite, p.Input)
	cost += float64(u.Output) * p.Output
	return cost / 1e6
}
