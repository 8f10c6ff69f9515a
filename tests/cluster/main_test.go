//go:build full || slurm

// Package cluster tests jobs on several hosts, and under Slurm.
package cluster

import (
	"testing"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
