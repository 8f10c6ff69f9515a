//go:build full

package tests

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
)

// The client of a real library has four routines. Start takes a communicator. Work is collective, and returns how
// many of this rank's share of 100 values are the known ones. Give_up takes the rank and leads to MPI_Abort on rank 1, and finish is collective.
var drivesComponent = defineRun(func(_ context.Context, world *comm.Comm) error {
	library, fault := arg(0), arg(1)
	must(os.Chdir(filepath.Dir(library)))
	get(foreign.Call(library, "start", get(world.Fortran())))
	must(world.Barrier())
	switch {
	case fault == "abort":
		get(foreign.Call(library, "give_up", f2c.Fint(world.Rank()))) // at: gives up
		return world.Barrier()
	case fault == "skip" && world.Rank() == 1:
		return world.Barrier() // at: skipped
	case fault == "leave" && world.Rank() == 1:
		return nil
	case fault == "crash" && world.Rank() == 1:
		foreign.Crash(syscall.SIGSEGV) // at: crashes
	case fault == "kill" && world.Rank() == 1:
		must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	routine, seconds := "work", f2c.Fint(0)
	if fault == "long" {
		routine, seconds = "work_for", 6
	}
	fmt.Println("right:", get(foreign.Call(library, routine, seconds))) // at: works
	needSignals()
	get(foreign.Call(library, "finish", 0))
	needSignals()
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
	return compile(t, "mpicc", "", append([]string{"-shared", "-fPIC", "testdata/" + source}, flags...)...)
}

func (c component) isCorrect(r result) {
	r.t.Helper()
	r.exits(0).times(c.warnings, "mpiguard: ").times(c.warnings, "warning: .*"+c.name+".*SA_ONSTACK").times(2, "right: 50\n").times(4, "recovered: .*nil pointer")
}

func (c component) test(t *testing.T) {
	for fault, check := range map[string]func(*testing.T, program){
		"none": func(t *testing.T, p program) { c.isCorrect(launch(t, 2, p)) },
		"skip": func(t *testing.T, p program) {
			launch(t, 2, p, "MPIGUARD_CHECK=strict").exits(3).
				says(`rank 0 +MPI_\w+ .*`+c.name+`.*`+place("works"), `rank 1 +Barrier .*`+place("skipped"), "cycle: 0 waits for 1, 1 waits for 0")
		},
		"leave": func(t *testing.T, p program) {
			launch(t, 2, p).exits(3).says(`rank 0 +MPI_\w+ .*`+c.name+`.*`+place("works"), `can never end(?s:.*)rank 1 +(in|MPI_.*, during) Finalize`)
		},
		"abort": func(t *testing.T, p program) {
			records := t.TempDir()
			launch(t, 2, p, "MPIGUARD_RECORDER=on", "MPIGUARD_REPORT_DIR="+records).exits(c.abortStatus).
				says(`mpiguard: rank 1 of 2 .*(MPI_Abort.*`+c.aborter+`|`+c.aborter+`.*MPI_Abort)`, place("gives up"))
			tool(t, "report", records).exits(0).says(`error\.\nRank 1 `, "MPI_Abort")
		},
		"kill": func(t *testing.T, p program) {
			launch(t, 2, p).fails().says("mpiguard: rank 1 of 2 .*ended without Finalize").times(0, "right:")
		},
	} {
		// These share HDF5's file, so they run in turn.
		t.Run(fault, func(t *testing.T) { check(t, drivesComponent.with(c.client, fault)) })
	}
}

func TestPETSc(t *testing.T) {
	needDebiansOpenMPI(t, "PETSc")
	t.Parallel()
	flags := strings.Fields(execute(t, ".", nil, "pkg-config", "--cflags", "--libs", "petsc"))
	petsc := component{buildClient(t, "petsc.c", flags...), "libpetsc_real", "libpetsc_real", 86, 1}
	petsc.test(t)
	t.Run("crash", func(t *testing.T) {
		launch(t, 2, drivesComponent.with(petsc.client, "crash")).exits(139).says(`rank 1 of 2 .*fatal signal SIGSEGV\n    C: foreign_crash`, place("crashes"))
	})
	t.Run("longer than hang_timeout", func(t *testing.T) {
		petsc.isCorrect(launch(t, 2, drivesComponent.with(petsc.client, "long"), "MPIGUARD_HANG_TIMEOUT=4s"))
	})
}

func TestFFTW(t *testing.T) {
	needDebiansOpenMPI(t, "FFTW")
	t.Parallel()
	component{buildClient(t, "fftw.c", "-lfftw3_mpi", "-lfftw3", "-lm"), "libfftw3_mpi", "libfftw3_mpi", 1, 0}.test(t)
}

var returnsPastClose = defineRun(func(_ context.Context, world *comm.Comm) error {
	must(os.Chdir(filepath.Dir(arg(0))))
	get(foreign.Call(arg(0), "start", get(world.Fortran())))
	defer func() { get(foreign.Call(arg(0), "finish", 0)) }()
	if world.Rank() == 1 && arg(1) == "panic" {
		panic("the mesh is tangled") // at: panic past close
	}
	if world.Rank() == 1 {
		return errors.New("the mesh is tangled") // at: error past close
	}
	return world.Barrier()
})

func TestHDF5(t *testing.T) {
	if debianSuffix() == "" {
		t.Skip("this library lacks a parallel HDF5: Debian builds it for its own MPIs")
	}
	t.Parallel()
	client := buildClient(t, "hdf5.c", "-I/usr/include/hdf5/"+debianSuffix(), "-lhdf5_"+debianSuffix())
	hdf5 := component{client, "libhdf5_" + debianSuffix(), "libclient", 86, 0}
	hdf5.test(t)
	for _, cause := range []string{"error", "panic"} {
		t.Run(cause+" past a deferred H5Fclose", func(t *testing.T) {
			launch(t, 2, returnsPastClose.with(client, cause)).exits(3).
				says(`rank 1 +MPI_\w+ .*`+hdf5.name, "rank 1 .*deferred call.*"+place(cause+" past close"))
		})
	}
}
