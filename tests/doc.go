// Package tests holds the tests that run on real ranks, in a folder for each subject. They use public packages only.
// What several subjects share is in internal/harness, and their files are in testdata.
package tests
