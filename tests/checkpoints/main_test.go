// Package tests, in this folder, tests checkpoints, series and the command that reads them.
// It has this name because the stored checkpoints in testdata name their types, as in tests.body.
package tests

import (
	"testing"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
