package interop

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

var abortsInC = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	c := harness.Get(world.Fortran())
	foreign.Do("Allreduce", c, 0, 3)
	if world.Rank() == world.Size()-1 {
		foreign.Do("Abort", c, harness.Get(strconv.Atoi(harness.Arg(0))), 0) // at: abort in C
	}
	return world.Barrier()
})

// Marks: long.
func TestForeignAbort(t *testing.T) {
	for _, c := range []struct{ ranks, code, status int }{{3, 56, 56}, {1, 256, 1}} {
		harness.InEachMode(t, fmt.Sprint(c), func(t *testing.T, mode func(harness.Program) harness.Program) {
			dir := harness.ReportFolder(t)
			harness.Launch(t, c.ranks, mode(abortsInC.With(fmt.Sprint(c.code))), "MPIGUARD_REPORT_DIR="+dir).Exits(c.status).
				Times(1, fmt.Sprintf(`mpiguard: rank %d .*the program's C code.* has called MPI_Abort with the code %d`, c.ranks-1, c.code)).Says(harness.Place("abort in C"))
			harness.Tool(t, "report", dir).Says("with an error", fmt.Sprintf("Rank %d .* failed first", c.ranks-1), "MPI_Allreduce", "has called MPI_Abort")
		})
	}
}

var sumsAtFinalize = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	c := inC("Dup", harness.Get(world.Fortran()), 0, 0)
	if world.Rank() == 0 {
		fmt.Println("sum", foreign.Do("Allreduce", c, 0, 1))
	} else {
		foreign.Do("AtFinalize", c, 0, 0)
	}
	return nil
})

func TestLibraryCommunicatesAtFinalize(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 3, sumsAtFinalize).Succeeds().Says("sum 6")
}

var stopsInC = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	c := inC("Split", harness.Get(world.Fortran()), 0, -world.Rank())
	for range 3000 { // These overrun the wrappers' log.
		foreign.Do("Bcast", c, 0, 0)
	}
	harness.Ready(world)
	if world.Rank() == 0 {
		foreign.Do("Recv", c, 0, 0) // at: recorded receive
	}
	foreign.Do("Waitall", c, 1, 1) // at: recorded wait
	return nil
})

// Marks: race.
func TestRecorderHasForeignCalls(t *testing.T) {
	t.Parallel()
	dir := harness.ReportFolder(t)
	harness.Launch(t, 2, stopsInC, "MPIGUARD_REPORT_DIR="+dir, "MPIGUARD_CHECK=strict").Exits(3)
	harness.Tool(t, "report", dir).Says(
		`MPI_Recv.*1.*"MPI_Comm_split in.*the program's C code from .*`+harness.Place("recorded receive"),
		`MPI_Waitall.*0.*`+harness.Place("recorded wait"))
}

// In the first attempt, rank 1 dies while the others wait for each other, and for it, on a library's copy of a copy.
var diesInLibrary = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		theirs := inC(harness.Arg(1), foreign.Dup(harness.Get(c.Fortran()), harness.Arg(0) == "returns"), 0, 0)
		if c.Size() == world.Size() {
			switch c.Rank() {
			case 0:
				foreign.Do("Recv", theirs, 2, 0)
			case 1:
				time.Sleep(100 * time.Millisecond)
				harness.Must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
			case 2:
				foreign.Do("Recv", theirs, 1, 0)
			case 3:
				foreign.Do("Allreduce", theirs, 0, 1)
			}
			if harness.Arg(0) == "aborts" {
				<-time.After(time.Second)
				foreign.Do("Abort", theirs, 9, 0)
			}
			return harness.ErrDiverged // as a library's own code would be turned into an error
		}
		fmt.Println("sum", foreign.Do("Allreduce", theirs, 0, 1))
		return nil
	})
})

// Marks: race.
func TestRunSurvivesADeathInALibrary(t *testing.T) {
	harness.NeedULFM(t)
	for making, handler := range map[string]string{"Split": "inherits", "Dup": "returns", "Idup": "inherits", "CreateGroup": "inherits"} {
		t.Run(making, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 4, harness.Tolerant(diesInLibrary.With(handler, making))).Recovers().Times(3, "sum 6")
		})
	}
	t.Run("aborts", func(t *testing.T) {
		t.Parallel()
		harness.Launch(t, 4, harness.Tolerant(diesInLibrary.With("aborts", "Dup"))).Exits(9).Says("has called MPI_Abort with the code 9, after the death of rank 1")
	})
}
