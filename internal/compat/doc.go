// Package compat holds databases that released versions wrote, and the tests
// that every later version opens and resumes them. Never rewrite a fixture: add
// one for each new format.
package compat
