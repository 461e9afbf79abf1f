// Package load measures the server with many streaming runs at once. Its test
// has the build tag load; see docs/server.md.
package load
