// Package tests, in this folder, tests tasks.Map and its journal.
// It has this name because the stored journals in testdata depend on their types' names, as in tests.trial.
package tests

import (
	"testing"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
