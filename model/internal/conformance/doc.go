// Package conformance holds the tests that every model adapter must pass.
//
// They run against loopback servers that speak each provider's wire format
// and refuse what that provider is documented to refuse. An adapter declares
// the cases it cannot pass, and those must fail, so that the list stays true.
package conformance
