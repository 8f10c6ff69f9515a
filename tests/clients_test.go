//go:build full

package tests

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
)

// debianSuffix names the linked library among Debian's, or is "" for another.
func debianSuffix() string {
	if !strings.Contains(mpi.Library().Path, "-linux-gnu/") {
		return ""
	}
	return map[bool]string{true: "openmpi", false: "mpich"}[isOpenMPI()]
}

// compile builds against the linked library with Debian's wrapper, or else with the plain compiler.
func compile(t *testing.T, wrapper, compiler string, args ...string) string {
	output := t.TempDir() + "/client"
	command := append([]string{wrapper + "." + debianSuffix(), "-o", output}, args...)
	if lib := filepath.Dir(mpi.Library().Path); debianSuffix() == "" {
		command[0] = compiler
		command = append(command, "-I"+lib+"/../include", "-L"+lib, "-Wl,-rpath,"+lib, "-Wl,--allow-shlib-undefined", "-lmpi")
		if compiler == "gfortran" {
			command = append(command, map[bool]string{true: "-lmpi_mpifh", false: "-lmpifort"}[isOpenMPI()])
		}
	}
	execute(t, ".", nil, command...)
	return output
}

var callsClient = defineRun(func(_ context.Context, world *comm.Comm) error {
	must(os.Chdir(filepath.Dir(arg(0))))
	c := get(world.Split(world.Rank()/3, 0))
	must(c.SetName("part"))
	fmt.Println("result", get(foreign.Call(arg(0), arg(1), get(c.Fortran())))) // at: client
	return c.Free()
})

func TestFortranClient(t *testing.T) {
	t.Parallel()
	library := compile(t, "mpif90", "gfortran", "-shared", "-fPIC", "-w", "-fallow-argument-mismatch", "testdata/client.f90")
	launch(t, 4, callsClient.with(library, "sum_ranks")).succeeds().times(3, "result 3").times(1, "result 0")
	launch(t, 1, callsClient.with(library, "send_to_nobody")).exits(1).says(`a foreign call on "part": invalid rank`, place("client"))
}

func TestHDF5Client(t *testing.T) {
	if debianSuffix() == "" {
		t.Skip("this library lacks a parallel HDF5: Debian builds it for its own MPIs")
	}
	t.Parallel()
	library := compile(t, "mpicc", "", "-shared", "-fPIC", "testdata/hdf5.c", "-I/usr/include/hdf5/"+debianSuffix(), "-lhdf5_"+debianSuffix())
	launch(t, 3, callsClient.with(library, "write_ranks")).succeeds().times(3, "result 3")
	assert.Equal(t, "\x89HDF", string(get(os.ReadFile(filepath.Dir(library) + "/ranks.h5"))[:4]))
}

func TestBuildWithoutMPIsHeaders(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--mount") {
		return
	}
	hide := `mount -t tmpfs none "$(readlink -f /usr/include/*/mpi)" && go build -tags= ` + module + "/mpi"
	startCommand(t, exec.Command("bash", "-c", hide), append(os.Environ(), "CC=gcc", "CGO_CFLAGS=-O1")...).wait().fails().
		says(`^(?:[^\n]*(?:# |In file included|from )[^\n]*\n)*[^\n]*error: .*install libopenmpi-dev or libmpich-dev`)
}
