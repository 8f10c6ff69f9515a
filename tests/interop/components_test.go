//go:build full

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// The client of a real library has four routines. Start takes a communicator. Work is collective, and returns how
// many of this rank's share of 100 values are the known ones. Give_up takes the rank and leads to MPI_Abort on rank 1, and finish is collective.
var drivesComponent = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	library, fault := harness.Arg(0), harness.Arg(1)
	harness.Must(os.Chdir(filepath.Dir(library)))
	harness.Get(foreign.Call(library, "start", harness.Get(world.Fortran())))
	harness.Must(world.Barrier())
	switch {
	case fault == "abort":
		harness.Get(foreign.Call(library, "give_up", f2c.Fint(world.Rank()))) // at: gives up
		return world.Barrier()
	case fault == "skip" && world.Rank() == 1:
		return world.Barrier() // at: skipped
	case fault == "leave" && world.Rank() == 1:
		return nil
	case fault == "crash" && world.Rank() == 1:
		foreign.Crash(syscall.SIGSEGV) // at: crashes
	case fault == "kill" && world.Rank() == 1:
		harness.Must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	routine, seconds := "work", f2c.Fint(0)
	if fault == "long" {
		routine, seconds = "work_for", 6
	}
	fmt.Println("right:", harness.Get(foreign.Call(library, routine, seconds))) // at: works
	harness.NeedSignals()
	harness.Get(foreign.Call(library, "finish", 0))
	harness.NeedSignals()
	return nil
})

// component is a real library with its client.
type component struct {
	client string
	// name is the library's, and aborter that of the one that calls MPI_Abort.
	name, aborter         string
	abortStatus, warnings int
}

func buildClient(t *testing.T, source string, flags ...string) string {
	return harness.Compile(t, "mpicc", "", append([]string{"-shared", "-fPIC", "../testdata/" + source}, flags...)...)
}

func (c component) isCorrect(r harness.Result) {
	r.T.Helper()
	r.Exits(0).Times(c.warnings, "mpiguard: ").Times(c.warnings, "warning: .*"+c.name+".*SA_ONSTACK").Times(2, "right: 50\n").Times(4, "recovered: .*nil pointer")
}

func (c component) test(t *testing.T) {
	for fault, check := range map[string]func(*testing.T, harness.Program){
		"none": func(t *testing.T, p harness.Program) { c.isCorrect(harness.Launch(t, 2, p)) },
		"skip": func(t *testing.T, p harness.Program) {
			harness.Launch(t, 2, p, "MPIGUARD_CHECK=strict").Exits(3).
				Says(`rank 0 +MPI_\w+ .*`+c.name+`.*`+harness.Place("works"), `rank 1 +Barrier .*`+harness.Place("skipped"), "cycle: 0 waits for 1, 1 waits for 0")
		},
		"leave": func(t *testing.T, p harness.Program) {
			harness.Launch(t, 2, p).Exits(3).Says(`rank 0 +MPI_\w+ .*`+c.name+`.*`+harness.Place("works"), `can never end(?s:.*)rank 1 +(in|MPI_.*, during) Finalize`)
		},
		"abort": func(t *testing.T, p harness.Program) {
			records := harness.ReportFolder(t)
			harness.Launch(t, 2, p, "MPIGUARD_RECORDER=on", "MPIGUARD_REPORT_DIR="+records).Exits(c.abortStatus).
				Says(`mpiguard: rank 1 of 2 .*(MPI_Abort.*`+c.aborter+`|`+c.aborter+`.*MPI_Abort)`, harness.Place("gives up"))
			harness.Tool(t, "report", records).Exits(0).Says(`error\.\nRank 1 `, "MPI_Abort")
		},
		"kill": func(t *testing.T, p harness.Program) {
			harness.Launch(t, 2, p).Fails().Says("mpiguard: rank 1 of 2 .*ended without Finalize").Times(0, "right:")
		},
	} {
		// These share HDF5's file, so they run in turn.
		t.Run(fault, func(t *testing.T) { check(t, drivesComponent.With(c.client, fault)) })
	}
}

func TestPETSc(t *testing.T) {
	needDebiansOpenMPI(t, "PETSc")
	t.Parallel()
	flags := strings.Fields(harness.Execute(t, ".", nil, "pkg-config", "--cflags", "--libs", "petsc"))
	petsc := component{buildClient(t, "petsc.c", flags...), "libpetsc_real", "libpetsc_real", 86, 1}
	petsc.test(t)
	t.Run("crash", func(t *testing.T) {
		harness.Launch(t, 2, drivesComponent.With(petsc.client, "crash")).Exits(139).Says(`rank 1 of 2 .*fatal signal SIGSEGV\n    C: foreign_crash`, harness.Place("crashes"))
	})
	t.Run("longer than hang_timeout", func(t *testing.T) {
		petsc.isCorrect(harness.Launch(t, 2, drivesComponent.With(petsc.client, "long"), "MPIGUARD_HANG_TIMEOUT=4s"))
	})
}

func TestFFTW(t *testing.T) {
	needDebiansOpenMPI(t, "FFTW")
	t.Parallel()
	component{buildClient(t, "fftw.c", "-lfftw3_mpi", "-lfftw3", "-lm"), "libfftw3_mpi", "libfftw3_mpi", 1, 0}.test(t)
}

var returnsPastClose = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(os.Chdir(filepath.Dir(harness.Arg(0))))
	harness.Get(foreign.Call(harness.Arg(0), "start", harness.Get(world.Fortran())))
	defer func() { harness.Get(foreign.Call(harness.Arg(0), "finish", 0)) }()
	if world.Rank() == 1 && harness.Arg(1) == "panic" {
		panic("the mesh is tangled") // at: panic past close
	}
	if world.Rank() == 1 {
		return errors.New("the mesh is tangled") // at: error past close
	}
	return world.Barrier()
})

func TestHDF5(t *testing.T) {
	if harness.DebianSuffix() == "" {
		t.Skip("this library lacks a parallel HDF5: Debian builds it for its own MPIs")
	}
	t.Parallel()
	client := buildClient(t, "hdf5.c", "-I/usr/include/hdf5/"+harness.DebianSuffix(), "-lhdf5_"+harness.DebianSuffix())
	hdf5 := component{client, "libhdf5_" + harness.DebianSuffix(), "libclient", 86, 0}
	hdf5.test(t)
	for _, cause := range []string{"error", "panic"} {
		t.Run(cause+" past a deferred H5Fclose", func(t *testing.T) {
			harness.Launch(t, 2, returnsPastClose.With(client, cause)).Exits(3).
				Says(`rank 1 +MPI_\w+ .*`+hdf5.name, "rank 1 .*deferred call.*"+harness.Place(cause+" past close"))
		})
	}
}
