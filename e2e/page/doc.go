// Package page tests the page in headless Chromium. The tests are in
// the .test.js files, and need the build tag e2e; scripts/e2e runs them.
package page
