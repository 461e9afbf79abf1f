// Package project has no code. Its tests check the repository as a whole: the
// import rules, and that the README and the manual match the library.
package project
