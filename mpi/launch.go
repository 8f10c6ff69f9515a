package mpi

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/param"
	"github.com/mpiguard/mpiguard/internal/peer"
)

const openMPISize = "OMPI_COMM_WORLD_SIZE"

// checkBuild catches the mismatches that would kill the process inside MPI_Init.
func checkBuild() error {
	library := native.Linked()
	if (library.Header == native.OpenMPI) != (library.Vendor == native.OpenMPI) {
		return core.Refuse(errhandler.ErrABI, "the program was compiled with %s's mpi.h and has loaded %s %s from %s; with CC=mpicc, build with -tags mpicc",
			library.Header, library.Vendor, library.Version, library.Path)
	}
	if size, variable := abort.LaunchedSize(); variable == openMPISize && library.Vendor == native.MPICH {
		return errWrongLauncher(size, variable)
	}
	return nil
}

// checkLauncher catches a launcher that has started many jobs of one rank.
func checkLauncher() error {
	_, size, err := native.KindComm.Place(native.World())
	if launched, variable := abort.LaunchedSize(); err == nil && launched > 1 && size == 1 {
		return errWrongLauncher(launched, variable)
	}
	return err
}

func errWrongLauncher(size int, variable string) error {
	library, launcher := native.Linked(), native.MPICH
	if variable == openMPISize {
		launcher = native.OpenMPI
	}
	return core.Refuse(errhandler.ErrOther, "the program uses %s %s, which cannot join the job of this launcher, %s's or one like it (%s=%d); start it with the mpirun of %s",
		library.Vendor, library.Version, launcher, variable, size, library.Path)
}

// warn speaks on rank 0 only, of what is most likely the same on all.
func (j *job) warn() {
	if world.Rank() != 0 {
		return
	}
	for _, variable := range j.unknown {
		abort.Warn(fmt.Sprintf("%s is not a setting; the settings are %s", variable, param.Names()))
	}
	if j.HangTimeout > 0 && !peer.Running() {
		abort.Warn("hang_timeout has no effect with peers=off or below " + native.ThreadMultiple)
	}
	var cures []string
	for _, quirk := range native.Quirks() {
		if quirk.Unsafe && !quirk.Cured() {
			cures = append(cures, quirk.Variable+"="+quirk.Value)
		}
	}
	if cures != nil {
		abort.Warn("this MPI can write past the buffer of a truncated receive; set " + strings.Join(cures, " and ") + " before it starts")
	}
}

// closeInheritedOnExec keeps a child from holding the launcher's connections open.
func closeInheritedOnExec() {
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
}

// Environ is os.Environ without the variables that tie a process to this job,
// so that a child which uses MPI starts as a job of its own. Local; no MPI call.
func Environ() []string {
	launchers := []string{"PMI_", "PMIX_", "OMPI_", "PRTE_", "ORTE_", "OPAL_USER_PARAMS", "HYDRA_", "HYDI_", "MPI_LOCAL"}
	users := []string{"OMPI_ALLOW_RUN_AS_ROOT", "OMPI_MCA_pml=", "OMPI_MCA_btl="}
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		starts := func(prefix string) bool { return strings.HasPrefix(variable, prefix) }
		return slices.ContainsFunc(launchers, starts) && !slices.ContainsFunc(users, starts)
	})
}
