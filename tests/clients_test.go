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

func needDebiansOpenMPI(t *testing.T, component string) {
	if debianSuffix() != "openmpi" {
		t.Skipf("this library lacks %s: Debian builds it for its own Open MPI", component)
	}
}

// compile builds against the linked library with Debian's wrapper, or else with the plain compiler.
func compile(t *testing.T, wrapper, compiler string, args ...string) string {
	output := t.TempDir() + "/libclient.so"
	command := append([]string{wrapper + "." + debianSuffix(), "-o", output}, args...)
	if lib := filepath.Dir(mpi.Library().Path); debianSuffix() == "" {
		command[0] = compiler
		command = append(command, "-I"+lib+"/../include", "-L"+lib, "-Wl,-rpath,"+lib, "-Wl,--allow-shlib-undefined", "-lmpi")
		if compiler == "gfortran" && isOpenMPI() {
			command = append(command, "-lmpi_usempif08", "-lmpi_usempi_ignore_tkr", "-lmpi_mpifh")
		} else if compiler == "gfortran" {
			command = append(command, "-lmpifort")
		}
	}
	execute(t, ".", nil, command...)
	return output
}

var callsClient = defineRun(func(_ context.Context, world *comm.Comm) error {
	c := get(world.Split(world.Rank()/3, 0))
	must(c.SetName("part"))
	fmt.Println("result", get(foreign.Call(arg(0), arg(1), get(c.Fortran())))) // at: client
	return c.Free()
})

func TestFortranClient(t *testing.T) {
	for binding, macro := range map[string]string{"mpif.h": "HEADER", "mpi": "MODULE", "mpi_f08": "F08"} {
		t.Run(binding, func(t *testing.T) {
			t.Parallel()
			if macro != "HEADER" {
				needModule(t, binding)
			}
			library := compile(t, "mpif90", "gfortran", "-shared", "-fPIC", "-w", "-fallow-argument-mismatch", "-cpp", "-D"+macro, "testdata/client.f90")
			launch(t, 4, callsClient.with(library, "sum_ranks")).succeeds().times(3, "result 3").times(1, "result 0")
			launch(t, 1, callsClient.with(library, "send_to_nobody")).exits(1).says(`on "part": invalid rank`, place("client"))
			launch(t, 2, callsClient.with(library, "receive_in_vain")).exits(3).
				says(`MPI_Recv from 1, tag 7 on "part", in (Fortran code of )?libclient.*`+place("client"), "rank 1 has reached Finalize while rank 0 waits in MPI_Recv")
		})
	}
}

// needModule skips the test if a newer gfortran has written the library's module.
func needModule(t *testing.T, name string) {
	if debianSuffix() != "" {
		return
	}
	source := t.TempDir() + "/use.f90"
	write(t, source, "use "+name+"\nend\n")
	output, _ := command(".", nil, "gfortran", "-fsyntax-only", "-I"+filepath.Dir(mpi.Library().Path)+"/../include", source).CombinedOutput()
	if strings.Contains(string(output), "different version") {
		t.Skipf("this library lacks a module %s that this gfortran can read", name)
	}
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
