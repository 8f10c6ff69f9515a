package harness

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mpiguard/mpiguard/mpi"
)

// IsOpenMPI tells whether the linked library is Open MPI.
func IsOpenMPI() bool { return mpi.Library().Vendor == "Open MPI" }

// HasULFM tells whether the linked library can survive a death.
func HasULFM() bool { return IsOpenMPI() && mpi.Library().Version >= "5" }

// NeedULFM skips the test on a library without ULFM.
func NeedULFM(t *testing.T) {
	if !HasULFM() {
		t.Skip("this library lacks ULFM")
	}
}

// HasQuirk tells whether one of the library's known faults has this text.
func HasQuirk(fault string) bool {
	return slices.ContainsFunc(mpi.Library().Quirks, func(q mpi.Quirk) bool { return strings.Contains(q.Fault, fault) })
}

// DebianSuffix names the linked library among Debian's, or is "" for another.
func DebianSuffix() string {
	if !strings.Contains(mpi.Library().Path, "-linux-gnu/") {
		return ""
	}
	return map[bool]string{true: "openmpi", false: "mpich"}[IsOpenMPI()]
}

// Compile builds against the linked library with Debian's wrapper, or else with the plain compiler.
func Compile(t *testing.T, wrapper, compiler string, args ...string) string {
	output := t.TempDir() + "/libclient.so"
	command := append([]string{wrapper + "." + DebianSuffix(), "-o", output}, args...)
	if DebianSuffix() == "" {
		lib := filepath.Dir(mpi.Library().Path)
		command[0] = compiler
		command = append(command, "-I"+lib+"/../include", "-L"+lib, "-Wl,-rpath,"+lib, "-Wl,--allow-shlib-undefined", "-lmpi")
		if compiler == "gfortran" && IsOpenMPI() {
			command = append(command, "-lmpi_usempif08", "-lmpi_usempi_ignore_tkr", "-lmpi_mpifh")
		} else if compiler == "gfortran" {
			command = append(command, "-lmpifort")
		}
	}
	Execute(t, ".", nil, command...)
	return output
}
