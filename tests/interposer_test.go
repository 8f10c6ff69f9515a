//go:build full

package tests

import (
	"context"
	"os"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/tests/foreign"
)

var callsInBothLanguages = defineRun(func(_ context.Context, world *comm.Comm) error {
	c, other := get(world.Fortran()), 1-world.Rank()
	foreign.Do("Sendrecv", c, other, other)
	foreign.Do("Send", c, other, 0)
	foreign.Do("Send", c, other, 0)
	foreign.Do("Waitall", c, other, other)
	if world.Rank() == 0 { // If a call were counted twice, the digests would differ.
		return second(collectivesInGo(world)["Scan"]())
	}
	foreign.Do("Scan", c, 0, 2)
	return nil
})

func TestProfilerSeesEachCallOnce(t *testing.T) {
	t.Parallel()
	preload := "LD_PRELOAD=" + compile(t, "mpicc", "gcc", "-shared", "-fPIC", "testdata/profiler.c") + " " + os.Getenv("LD_PRELOAD")
	launch(t, 2, program{"env", preload}.with(callsInBothLanguages...)).succeeds().
		times(2, "sees Scan of 2").times(2, "sees Waitall of 3").times(2, "sees Sendrecv of 1").times(6, "the tool sees")
}

func TestBuildWithoutOverrides(t *testing.T) {
	t.Parallel()
	binary := t.TempDir() + "/demo"
	execute(t, ".", []string{"GOFLAGS=" + os.Getenv("GOFLAGS") + ",nointerpose"}, "go", "build", "-o", binary, "../cmd/mpirun-demo")
	startCommand(t, command(".", nil, "nm", "--defined-only", binary)).wait().exits(0).
		says(" mpiguard_init\n").times(0, ` [TW] (P?MPI_|ucp_|opal_|ompi_|fflush|sigaction|signal\n)`)
	launch(t, 2, program{binary, "doctor"}).succeeds().says("foreign calls +NOT seen")
	// On Open MPI 4 that build needs a cure which must be equal on all ranks, so a job of two programs is given it.
	launch(t, 1, demo(t, "doctor", ":", "-n", "1", binary, "doctor"), "OMPI_MCA_btl_vader_single_copy_mechanism=none").
		exits(0).times(1, "warning: some ranks cannot see")
}

func TestBuildWithAStaticLibrary(t *testing.T) {
	if debianSuffix() != "mpich" {
		t.Skip("this library lacks a static archive: only Debian's MPICH has one")
	}
	t.Parallel()
	binary := t.TempDir() + "/demo"
	execute(t, ".", nil, "go", "build", "-o", binary, "-ldflags", "-extld gcc -extldflags '-l:libmpich.a -l:libhwloc.so.15 -l:libucp.so.0 -l:libucs.so.0 -lm'", "../cmd/mpirun-demo")
	launch(t, 2, program{binary, "doctor"}).succeeds().says("foreign calls +NOT seen", "file +ok")
}
