// Package confine runs a command within a layout, by bubblewrap or by Landlock. Both need Linux.
package confine
