// Package recorder tests the flight recorder, and the reports and profiles that are made from it.
package recorder

import (
	"testing"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
