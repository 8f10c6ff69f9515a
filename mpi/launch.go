package mpi

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/param"
)

// checkBuild catches the mismatches that would kill the process inside MPI_Init.
func checkBuild() error {
	library := native.Linked()
	if library.Header != library.ABI {
		return core.Refuse(errhandler.ErrABI, "the program was compiled for %s binary interface, and has loaded %s %s from %s, which has %s; with CC=mpicc, build with -tags mpicc",
			library.Header, library.Vendor, library.Version, library.Path, library.ABI)
	}
	l := launcher.Current()
	if l.IsOpenMPI() && library.Vendor == native.MPICH {
		return errWrongLauncher(l)
	}
	return nil
}

// checkLauncher catches a launcher that has started many jobs of one rank.
func checkLauncher() error {
	_, size, err := native.KindComm.Place(native.World())
	l := launcher.Current()
	if err == nil && l.Size > 1 && size == 1 {
		return errWrongLauncher(l)
	}
	return err
}

func errWrongLauncher(l launcher.Launch) error {
	library, vendor := native.Linked(), native.MPICH
	if l.Kind == launcher.Srun {
		return core.Refuse(errhandler.ErrOther, "srun has started %d jobs of one rank; %s", l.Size, srunAdvice())
	}
	if l.IsOpenMPI() {
		vendor = native.OpenMPI
	}
	return core.Refuse(errhandler.ErrOther, "the program uses %s %s, which cannot join the job of this launcher, %s's or one like it (%s=%d); start it with the mpirun of %s",
		library.Vendor, library.Version, vendor, l.SizeVariable, l.Size, library.Path)
}

func srunAdvice() string {
	library, flag := native.Linked(), "--mpi=pmi2"
	if library.Vendor == native.OpenMPI {
		flag = "--mpi=pmix"
	}
	return fmt.Sprintf("%s %s needs srun %s, or its own mpirun", library.Vendor, library.Version, flag)
}

// warnOfSettings warns on the first peer only, since the settings are most likely the same on all.
func (j *job) warnOfSettings() {
	if !j.isFirst() {
		return
	}
	for _, variable := range j.unknown {
		report.Warn(fmt.Sprintf("%s is not a setting; the settings are %s", variable, param.Names()))
	}
	if j.HangTimeout > 0 && j.poller == nil {
		report.Warn("hang_timeout has no effect with peers=off or below " + native.ThreadMultiple)
	}
	warnOfMissingCures()
}

// Environ is os.Environ without the variables that tie a process to this job,
// so that a child which uses MPI starts as a job of its own. Local; no MPI call.
func Environ() []string {
	launchers := []string{"PMI_", "PMIX_", "OMPI_", "PRTE_", "ORTE_", "OPAL_USER_PARAMS", "HYDRA_", "HYDI_", "MPI_LOCAL", "SLURM_", "I_MPI_HYDRA_", param.RunVariable + "=", param.RunDirVariable + "="}
	users := []string{"OMPI_ALLOW_RUN_AS_ROOT", "OMPI_MCA_pml=", "OMPI_MCA_btl=", "SLURM_CONF="}
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		starts := func(prefix string) bool { return strings.HasPrefix(variable, prefix) }
		return slices.ContainsFunc(launchers, starts) && !slices.ContainsFunc(users, starts)
	})
}

// coresOnHost asks which cores the launcher may use, since it may have bound this rank to one.
func coresOnHost() int {
	var cores unix.CPUSet
	_ = unix.SchedGetaffinity(os.Getppid(), &cores)
	return max(cores.Count(), runtime.NumCPU())
}
