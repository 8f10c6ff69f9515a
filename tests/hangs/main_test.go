// Package hangs tests the reports and proofs of hangs, and the checks of strict mode.
package hangs

import (
	"testing"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
