// Package files tests files and windows.
package files

import (
	"testing"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
