//go:build install

package project

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// manyLines is more than a rank has room for.
const manyLines = 900

var programOfManyLines = `package main

import (
	"context"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

func solve(_ context.Context, world *comm.Comm) error {
` + strings.Repeat("\t_ = mpi.Self().Barrier()\n", manyLines) + `	return nil
}

func main() { mpi.Run(solve) }
`

// checkProfileOfManyLines takes the folder of the module, in which that program has been built.
func checkProfileOfManyLines(t *testing.T, dir string) {
	harness.Launch(t, 2, harness.Program{dir + "/many"}, "MPIGUARD_REPORT_DIR="+dir).Succeeds()
	p, calls := harness.ProfileOf(t, dir), 0
	for _, l := range p.Lines {
		calls += l.Count
		require.True(t, l.Overflow || l.File == "solver/lines/main.go" && l.Count == 2, "%+v", l)
	}
	assert.Equal(t, 2*(manyLines+1), calls, "with Finalize")
	assert.Greater(t, len(p.Lines), 512)
	harness.Tool(t, "profile", "-pprof", dir+"/out", dir).Says(`\(all others\) +the lines beyond the 512 or more`, `Barrier +main.solve main.go:\d+`)

	pprof := func(args ...string) string {
		return harness.Execute(t, dir, nil, append(append([]string{"go", "tool", "pprof", "-sample_index=calls"}, args...), "out")...)
	}
	assert.Regexp(t, `\. +2 +11:\s+_ = mpi.Self\(\).Barrier\(\)`, pprof("-list=main.solve", "-trim_path=solver"))
	for rank := range 2 {
		assert.Contains(t, pprof("-top", "-nodefraction=0", fmt.Sprint("-tagfocus=rank=", rank)), fmt.Sprintf("accounting for %d, 50.00%%", manyLines+1))
	}
	assert.Regexp(t, `(?s)host: Total.*rank: Total`, pprof("-tags"))
}
