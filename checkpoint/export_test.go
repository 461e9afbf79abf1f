package checkpoint

// CountItems returns how many items m holds, expired or not.
func (m *Memory) CountItems() int { return max(len(m.items), len(m.expiring)) }
