package harness

import (
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var buildDemo = sync.OnceValues(func() ([]byte, error) { return buildCommand("mpirun-demo") })

// Demo returns mpirun-demo with these arguments.
func Demo(t *testing.T, args ...string) Program {
	output, err := buildDemo()
	require.NoError(t, err, "%s", output)
	return Program{Binaries + "/mpirun-demo"}.With(args...)
}

// DemoFailures returns the status of each kind of failure that the demo lists.
func DemoFailures(t *testing.T) map[string]int {
	statuses := map[string]int{
		"panic": 2, "goroutine": 2, "worker": 2, "abort": 7, "signal": 143, "crash": 139, "early": 3, "deadlock": 3, "send-first": 3, "collective": 3, "buffering": 3,
	}
	kinds := regexp.MustCompile(`(?m)^  (\S+)`).FindAllStringSubmatch(Launch(t, 1, Demo(t, "fail")).Text, -1)
	require.Greater(t, len(kinds), len(statuses))
	for _, kind := range kinds {
		statuses[kind[1]] = max(statuses[kind[1]], 1)
	}
	delete(statuses, "killed") // Its status is the launcher's.
	return statuses
}

// FailureReport matches the report of any of the demo's failures on two ranks.
const FailureReport = `(?m)^mpiguard: (rank \d of 2|no rank has|the job can never)`

// ChecksumOf demands that the demo's heat solver has finished, and returns its checksum.
func ChecksumOf(r Result) string {
	r.T.Helper()
	r.Exits(0).Says(`checksum=[0-9a-f]{16}\n`)
	return regexp.MustCompile(`checksum=\w+`).FindString(r.Text)
}
