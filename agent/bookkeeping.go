package agent

var bookkeeping = map[string]bool{
	"agent_call": true, "agent_starting": true, "agent_strikes": true,
	"deferred_loaded": true,
	"files_changes":   true, "files_cleaned": true, "files_own_backend": true, "files_seen": true,
	"fork_history": true, "fork_system": true, "prompt_sections": true,
	"remote_late": true, "remote_question": true, "remote_refusals": true, "remote_thread": true,
}

// IsBookkeeping reports whether a channel is one in which this module's agents
// and middleware keep their own affairs. A thread stores those like any other,
// but a program that shows its state should leave them out.
func IsBookkeeping(channel string) bool { return bookkeeping[channel] }
