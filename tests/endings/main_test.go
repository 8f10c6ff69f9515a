// Package endings tests how a job ends: by Finalize, a panic, a signal, an event or an exit.
package endings

import (
	"testing"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
