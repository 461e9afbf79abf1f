// Package bookkeeping names the channels in which this module's agents keep
// their own affairs. A thread stores them like any other, but the server and the
// command line do not show them, so that no one comes to rely on them.
package bookkeeping

import "maps"

var channels = map[string]bool{
	"agent_call": true, "agent_starting": true, "agent_strikes": true,
	"files_changes": true, "files_cleaned": true, "files_own_backend": true, "files_seen": true,
	"fork_history": true, "fork_system": true, "prompt_sections": true,
	"remote_late": true, "remote_question": true, "remote_refusals": true, "remote_thread": true,
}

// Has reports whether a channel is one of them.
func Has(channel string) bool { return channels[channel] }

// Remove deletes them from a map by channel.
func Remove[V any](values map[string]V) {
	maps.DeleteFunc(values, func(channel string, _ V) bool { return Has(channel) })
}
