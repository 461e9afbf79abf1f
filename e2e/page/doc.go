// Package page tests the page in headless Chromium. The tests are in
// page.test.js, and need the build tag e2e; scripts/e2e runs them.
package page
