//go:build full

package interop

import (
	"context"
	"os"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

var callsInBothLanguages = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	c, other := harness.Get(world.Fortran()), 1-world.Rank()
	foreign.Do("Sendrecv", c, other, other)
	foreign.Do("Send", c, other, 0)
	foreign.Do("Send", c, other, 0)
	foreign.Do("Waitall", c, other, other)
	if world.Rank() == 0 { // If a call were counted twice, the digests would differ.
		return harness.Second(collectivesInGo(world)["Scan"]())
	}
	foreign.Do("Scan", c, 0, 2)
	return nil
})

func TestProfilerSeesEachCallOnce(t *testing.T) {
	t.Parallel()
	preload := "LD_PRELOAD=" + harness.Compile(t, "mpicc", "gcc", "-shared", "-fPIC", "../testdata/profiler.c") + " " + os.Getenv("LD_PRELOAD")
	harness.Launch(t, 2, harness.Program{"env", preload}.With(callsInBothLanguages...)).Succeeds().
		Times(2, "sees Scan of 2").Times(2, "sees Waitall of 3").Times(2, "sees Sendrecv of 1").Times(6, "the tool sees")
}

// Marks: build.
func TestBuildWithoutOverrides(t *testing.T) {
	t.Parallel()
	binary := t.TempDir() + "/demo"
	harness.Execute(t, ".", []string{"GOFLAGS=" + os.Getenv("GOFLAGS") + ",nointerpose"}, "go", "build", "-o", binary, "../../cmd/mpirun-demo")
	harness.StartCommand(t, harness.Command(".", nil, "nm", "--defined-only", binary)).Wait().Exits(0).
		Says(" mpiguard_init\n").Times(0, ` [TW] (P?MPI_|ucp_|opal_|ompi_|fflush|sigaction|signal\n)`)
	harness.Launch(t, 2, harness.Program{binary, "doctor"}).Succeeds().Says("foreign calls +NOT seen")
	// On Open MPI 4 that build needs a cure which must be equal on all ranks, so a job of two programs is given it.
	harness.Launch(t, 1, harness.Demo(t, "doctor", ":", "-n", "1", binary, "doctor"), "OMPI_MCA_btl_vader_single_copy_mechanism=none").
		Exits(0).Times(1, "warning: some ranks cannot see")
}

func TestBuildWithAStaticLibrary(t *testing.T) {
	if harness.DebianSuffix() != "mpich" {
		t.Skip("this library lacks a static archive: only Debian's MPICH has one")
	}
	t.Parallel()
	binary := t.TempDir() + "/demo"
	harness.Execute(t, ".", nil, "go", "build", "-o", binary, "-ldflags", "-extld gcc -extldflags '-l:libmpich.a -l:libhwloc.so.15 -l:libucp.so.0 -l:libucs.so.0 -lm'", "../../cmd/mpirun-demo")
	harness.Launch(t, 2, harness.Program{binary, "doctor"}).Succeeds().Says("foreign calls +NOT seen", "file +ok")
}
