// Package interop tests jobs that share their ranks with C, Fortran, Python or another binding.
package interop

import (
	"testing"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
