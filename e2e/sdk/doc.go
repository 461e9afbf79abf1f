// Package sdk tests the server with the official LangGraph clients, unmodified.
// Its tests have the build tag e2e; scripts/e2e installs the clients and runs them.
package sdk
