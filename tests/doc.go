// Package tests holds the tests that run on real ranks. They use public packages only.
package tests
