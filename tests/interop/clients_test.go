//go:build full

package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func needDebiansOpenMPI(t *testing.T, component string) {
	if harness.DebianSuffix() != "openmpi" {
		t.Skipf("this library lacks %s: Debian builds it for its own Open MPI", component)
	}
}

var callsClient = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	c := harness.Get(world.Split(world.Rank()/3, 0))
	harness.Must(c.SetName("part"))
	fmt.Println("result", harness.Get(foreign.Call(harness.Arg(0), harness.Arg(1), harness.Get(c.Fortran())))) // at: client
	return c.Free()
})

func TestFortranClient(t *testing.T) {
	for binding, macro := range map[string]string{"mpif.h": "HEADER", "mpi": "MODULE", "mpi_f08": "F08"} {
		t.Run(binding, func(t *testing.T) {
			t.Parallel()
			if macro != "HEADER" {
				needModule(t, binding)
			}
			library := harness.Compile(t, "mpif90", "gfortran", "-shared", "-fPIC", "-w", "-fallow-argument-mismatch", "-cpp", "-D"+macro, "../testdata/client.f90")
			harness.Launch(t, 4, callsClient.With(library, "sum_ranks")).Succeeds().Times(3, "result 3").Times(1, "result 0")
			harness.Launch(t, 1, callsClient.With(library, "send_to_nobody")).Exits(1).Says(`on "part": invalid rank`, harness.Place("client"))
			harness.Launch(t, 2, callsClient.With(library, "receive_in_vain")).Exits(3).
				Says(`MPI_Recv from 1, tag 7 on "part", in (Fortran code of )?libclient.*`+harness.Place("client"), "rank 1 has reached Finalize while rank 0 waits in MPI_Recv")
		})
	}
}

// needModule skips the test if a newer gfortran has written the library's module.
func needModule(t *testing.T, name string) {
	if harness.DebianSuffix() != "" {
		return
	}
	source := t.TempDir() + "/use.f90"
	harness.Write(t, source, "use "+name+"\nend\n")
	output, _ := harness.Command(".", nil, "gfortran", "-fsyntax-only", "-I"+filepath.Dir(mpi.Library().Path)+"/../include", source).CombinedOutput()
	if strings.Contains(string(output), "different version") {
		t.Skipf("this library lacks a module %s that this gfortran can read", name)
	}
}

// Marks: build.
func TestBuildWithoutMPIsHeaders(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--mount") {
		return
	}
	hide := `mount -t tmpfs none "$(readlink -f /usr/include/*/mpi)" && go build -tags= ` + harness.Module + "/mpi"
	harness.StartCommand(t, exec.Command("bash", "-c", hide), append(os.Environ(), "CC=gcc", "CGO_CFLAGS=-O1")...).Wait().Fails().
		Says(`^(?:[^\n]*(?:# |In file included|from )[^\n]*\n)*[^\n]*error: .*install libopenmpi-dev or libmpich-dev`)
}
