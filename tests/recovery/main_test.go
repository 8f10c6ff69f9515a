// Package recovery tests how a job goes on after a death or an injected fault.
package recovery

import (
	"testing"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
