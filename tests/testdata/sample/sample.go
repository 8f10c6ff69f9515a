// Package sample has tests that fail on purpose, for the test of mpitest.
package sample

// Double runs on the ranks only, so its coverage must come from them.
func Double(n int) int { return 2 * n }
