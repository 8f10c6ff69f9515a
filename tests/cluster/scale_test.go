//go:build full

package cluster

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

var jobSizes = [3]int{4, 16, 64}

// bytesForEachRank lists the memory that may grow with the job, as docs/scale.md does.
var bytesForEachRank = map[string]int64{
	"mpi.worldIdentity": 4, // The list of the world's members, which all its copies share.
	// That of the ranks which work beside spares. The library's bytes show whether another Split has one of the job's size.
	"internal/calls/core.(*Base).derive": 4, "internal/calls/group.Describe": 4,
}

// grows tells whether counts on the three sizes grow with the job. The second step of a
// logarithm is as long as the first, that of a square root twice, and that of a line four times.
func grows(measure string, counts [3]int64) bool {
	slack := int64(4)
	if measure == inBytes {
		slack = 16
	}
	return counts[2]-counts[1] > 2*max(counts[1]-counts[0], 0)+slack
}

// memoryGrows tells whether a function's largest allocation is a list of all ranks, or of all pairs. Go rounds sizes
// up, and a buffer from a pool is allocated only now and then, so both steps must have about the factor of such a list.
func memoryGrows(function string, counts [3]int64) bool {
	isStep := func(from, to, most int64) bool { return to >= 3*from && to <= most*from }
	if counts[2] < int64(jobSizes[2]) || counts[2] <= bytesForEachRank[function]*int64(jobSizes[2]) {
		return false
	}
	if counts[0] <= 16 { // The smallest job's list may lie on the stack, or share a block with others.
		return isStep(counts[1], counts[2], 5)
	}
	return isStep(counts[0], counts[1], 20) && isStep(counts[1], counts[2], 20)
}

// growingMeasures returns those of a feature that grow, with their counts.
func growingMeasures(jobs [3]costs, feature int) map[string][3]int64 {
	growing := map[string][3]int64{}
	for measure := range jobs[2][feature] {
		counts := [3]int64{jobs[0][feature][measure], jobs[1][feature][measure], jobs[2][feature][measure]}
		function, isMemory := strings.CutPrefix(measure, inMemory)
		if isMemory && memoryGrows(function, counts) || !isMemory && grows(measure, counts) {
			growing[measure] = counts
		}
	}
	return growing
}

// TestCostsDoNotGrowWithTheJob does not run in parallel, since its largest jobs would starve the other tests. With -v it prints the counts.
//
// Marks: logic, alone.
func TestCostsDoNotGrowWithTheJob(t *testing.T) {
	library := harness.Compile(t, "mpicc", "gcc", "-shared", "-fPIC", "../testdata/counter.c")
	t.Setenv("MPITEST_TIMEOUT", "8m")
	for _, mode := range []string{plainMode, strictMode} {
		t.Run(mode, func(t *testing.T) {
			var jobs [3]costs
			for i, ranks := range jobSizes {
				jobs[i] = countJob(t, library, mode, ranks)
			}
			for i, f := range features {
				if f.name == "control" && !f.isIn(mode) {
					continue
				}
				row := func(measure string) [3]int64 {
					return [3]int64{jobs[0][i][measure], jobs[1][i][measure], jobs[2][i][measure]}
				}
				t.Logf("%-16s calls %v, bytes %v, file operations %v, poller's messages %v", f.name, row(inCalls), row(inBytes), row(inFiles), row(inPoller))
				growing := growingMeasures(jobs, i)
				if f.name == "control" {
					assert.Subset(t, slices.Collect(maps.Keys(growing)), []string{inCalls, inBytes, inFiles, inMemory + "comm.countsOf"})
					continue
				}
				for measure, counts := range growing {
					t.Errorf("in %s, or for memory up to there: on %v ranks, the worst has %v for %s", f.name, jobSizes, counts, measure)
				}
			}
		})
	}
	t.Run(peerlessMode, func(t *testing.T) {
		// With no traffic of ours there is no tree either, so the counts must be equal, and two sizes are enough.
		small, larger := countJob(t, library, peerlessMode, jobSizes[0]), countJob(t, library, peerlessMode, jobSizes[1])
		for i, f := range features {
			assert.Equal(t, []int64{small[i][inCalls], small[i][inBytes]}, []int64{larger[i][inCalls], larger[i][inBytes]}, f.name)
		}
	})
}
