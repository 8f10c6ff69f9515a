package tests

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
)

var abortsInC = defineRun(func(_ context.Context, world *comm.Comm) error {
	c := get(world.Fortran())
	foreign.Do("Allreduce", c, 0, 3)
	if world.Rank() == world.Size()-1 {
		foreign.Do("Abort", c, get(strconv.Atoi(arg(0))), 0) // at: abort in C
	}
	return world.Barrier()
})

func TestForeignAbort(t *testing.T) {
	for _, c := range []struct{ ranks, code, status int }{{3, 56, 56}, {1, 256, 1}} {
		inEachMode(t, fmt.Sprint(c), func(t *testing.T, mode func(program) program) {
			dir := t.TempDir()
			launch(t, c.ranks, mode(abortsInC.with(fmt.Sprint(c.code))), "MPIGUARD_REPORT_DIR="+dir).exits(c.status).
				times(1, fmt.Sprintf(`mpiguard: rank %d .*the program's C code.* has called MPI_Abort with the code %d`, c.ranks-1, c.code)).says(place("abort in C"))
			tool(t, "report", dir).says("with an error", fmt.Sprintf("Rank %d .* failed first", c.ranks-1), "MPI_Allreduce", "has called MPI_Abort")
		})
	}
}

var sumsAtFinalize = defineRun(func(_ context.Context, world *comm.Comm) error {
	c := inC("Dup", get(world.Fortran()), 0, 0)
	if world.Rank() == 0 {
		fmt.Println("sum", foreign.Do("Allreduce", c, 0, 1))
	} else {
		foreign.Do("AtFinalize", c, 0, 0)
	}
	return nil
})

func TestLibraryCommunicatesAtFinalize(t *testing.T) {
	t.Parallel()
	launch(t, 3, sumsAtFinalize).succeeds().says("sum 6")
}

var stopsInC = defineRun(func(_ context.Context, world *comm.Comm) error {
	c := inC("Split", get(world.Fortran()), 0, -world.Rank())
	for range 3000 { // These overrun the wrappers' log.
		foreign.Do("Bcast", c, 0, 0)
	}
	ready(world)
	if world.Rank() == 0 {
		foreign.Do("Recv", c, 0, 0) // at: recorded receive
	}
	foreign.Do("Waitall", c, 1, 1) // at: recorded wait
	return nil
})

func TestRecorderHasForeignCalls(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	launch(t, 2, stopsInC, "MPIGUARD_REPORT_DIR="+dir, "MPIGUARD_CHECK=strict").exits(3)
	tool(t, "report", dir).says(
		`MPI_Recv.*1.*"MPI_Comm_split in.*the program's C code from .*`+place("recorded receive"),
		`MPI_Waitall.*0.*`+place("recorded wait"))
}

// In the first attempt, rank 1 dies while the others wait for each other, and for it, on a library's copy of a copy.
var diesInLibrary = defineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		theirs := inC(arg(1), foreign.Dup(get(c.Fortran()), arg(0) == "returns"), 0, 0)
		if c.Size() == world.Size() {
			switch c.Rank() {
			case 0:
				foreign.Do("Recv", theirs, 2, 0)
			case 1:
				time.Sleep(100 * time.Millisecond)
				must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
			case 2:
				foreign.Do("Recv", theirs, 1, 0)
			case 3:
				foreign.Do("Allreduce", theirs, 0, 1)
			}
			if arg(0) == "aborts" {
				<-time.After(time.Second)
				foreign.Do("Abort", theirs, 9, 0)
			}
			return errDiverged // as a library's own code would be turned into an error
		}
		fmt.Println("sum", foreign.Do("Allreduce", theirs, 0, 1))
		return nil
	})
})

func TestRunSurvivesADeathInALibrary(t *testing.T) {
	needULFM(t)
	for making, handler := range map[string]string{"Split": "inherits", "Dup": "returns", "Idup": "inherits", "CreateGroup": "inherits"} {
		t.Run(making, func(t *testing.T) {
			t.Parallel()
			launch(t, 4, tolerant(diesInLibrary.with(handler, making))).recovers().times(3, "sum 6")
		})
	}
	t.Run("aborts", func(t *testing.T) {
		t.Parallel()
		launch(t, 4, tolerant(diesInLibrary.with("aborts", "Dup"))).exits(9).says("has called MPI_Abort with the code 9, after the death of rank 1")
	})
}
