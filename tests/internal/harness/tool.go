package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

var buildReader = sync.OnceValues(func() ([]byte, error) { return buildCommand("mpiguard", "CGO_ENABLED=0") })

// ToolPath returns the path of the command mpiguard.
func ToolPath(t *testing.T) string {
	t.Helper()
	output, err := buildReader()
	require.NoError(t, err, "%s", output)
	return Binaries + "/mpiguard"
}

// Tool runs the command mpiguard to its end.
func Tool(t *testing.T, args ...string) Result {
	t.Helper()
	return StartCommand(t, Command(".", nil, append([]string{ToolPath(t)}, args...)...)).Wait()
}

// Supervised puts mpiguard run and its words in front of the launcher, in a folder of its own.
func Supervised(t *testing.T, ranks int, p Program, words ...string) *exec.Cmd {
	cmd := mpitest.Command(t, ranks, p...)
	cmd.Path, cmd.Dir = ToolPath(t), ReportFolder(t)
	cmd.Args = slices.Concat([]string{cmd.Path, "run"}, words, cmd.Args)
	return cmd
}

// AttemptNumber tells a rank which attempt of mpiguard run it belongs to, or gives "".
func AttemptNumber() string { return strings.TrimPrefix(filepath.Ext(os.Getenv("MPIGUARD_RUN")), ".") }

// StartsAgain is what mpiguard run prints before a restart.
const StartsAgain = "mpiguard: starting the job again"

// LostRankOne matches the summary that mpiguard run prints, a line at a time, when rank 1 has died first.
const LostRankOne = `lost a rank\.\n(?s:.*)mpiguard: Rank 1 \(\S+\) (died|failed) first`
