// Package launcher knows the program that has started a job: which one it is, and how to
// end the job or one rank through it. It is the only code that sends a signal, runs scancel
// or speaks PMI, and it touches only processes that are the job's.
// It also starts the two processes that stand beside a rank: the sentinel, which
// notices the rank's end, and the writer, which works in the report folder for it.
//
// It calls no MPI. The files that a rank needs to end use cgo; the rest serves mpiguard run too.
package launcher

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Kind is a kind of launcher.
type Kind int

// The kinds.
const (
	None     Kind = iota // the process is a job of its own
	OpenMPI4             // Open MPI's mpirun up to version 4
	OpenMPI5             // Open MPI's mpirun from version 5, which is PRRTE
	Hydra                // the mpirun of MPICH and its relatives
	Srun                 // Slurm's srun
	Other                // some other launcher that speaks PMI or PMIx
)

// Launch is what the launcher has told a process about its job.
type Launch struct {
	Kind Kind
	Rank int
	// Size is the number of processes that it has started, as SizeVariable says. It is 0 if none does.
	Size         int
	SizeVariable string
	RanksOnHost  int
	// PMI is the descriptor on which it speaks PMI, or 0.
	PMI int

	// Step is srun's job step, as scancel names it.
	Step string
	// IsTask says that srun has started this very process, and not a shell or script above it.
	IsTask bool
	// Joined says that srun has set its tasks up as the ranks of one MPI job.
	Joined bool
	// InShell says that the process was started from the interactive shell of srun --pty.
	InShell bool
	// Guest says that the process is a job of its own, inside a step whose task is a shell or a script.
	Guest bool
}

// Current is Detect for this process.
func Current() Launch { return Detect(os.Getenv, os.Getpid()) }

// Detect reads the environment of the process pid. An mpirun comes before srun, since it may run inside a step.
func Detect(getenv func(string) string, pid int) Launch {
	// Slurm writes a count of tasks as "4(x2),3", of which the first number will do.
	number := func(variables ...string) (n int, from string) {
		for _, variable := range variables {
			_, err := fmt.Sscanf(getenv(variable), "%d", &n)
			if err == nil {
				return n, variable
			}
		}
		return 0, ""
	}
	var l Launch
	l.Rank, _ = number("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
	l.Size, l.SizeVariable = number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
	l.RanksOnHost, _ = number("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE")
	l.RanksOnHost = max(l.RanksOnHost, 1)
	l.PMI, _ = number("PMI_FD")

	has := func(variable string) bool { return getenv(variable) != "" }
	switch {
	case has("OMPI_COMM_WORLD_SIZE") && has("PRTE_LAUNCHED"):
		l.Kind = OpenMPI5
	case has("OMPI_COMM_WORLD_SIZE"):
		l.Kind = OpenMPI4
	case has("MPI_LOCALNRANKS"):
		l.Kind = Hydra
	case has("SLURM_STEP_NUM_TASKS"):
		l.Kind, l.Step = Srun, getenv("SLURM_JOB_ID")+"."+getenv("SLURM_STEP_ID")
		l.IsTask = getenv("SLURM_TASK_PID") == strconv.Itoa(pid)
		l.Joined = has("PMI_SIZE") || strings.HasPrefix(getenv("PMIX_NAMESPACE"), "slurm.pmix.")
		l.InShell = has("SLURM_PTY_PORT") && !l.IsTask && l.Rank == 0
	case has("PMI_SIZE") || has("PMIX_RANK"):
		l.Kind = Other
	}
	if l.InShell && !l.Joined || l.Kind == Srun && l.Size == 1 && !l.IsTask {
		return Launch{RanksOnHost: 1, Guest: true}
	}
	return l
}

// IsOpenMPI tells whether the launcher is Open MPI's, of any version.
func (l Launch) IsOpenMPI() bool { return l.Kind == OpenMPI4 || l.Kind == OpenMPI5 }

// OwnsStep tells whether the tasks of srun's step are the ranks of this job, so that ending the
// step ends nothing else. The world has so many ranks, or 0 while MPI has yet to say.
func (l Launch) OwnsStep(world int) bool {
	switch {
	case l.Kind != Srun:
		return false
	case l.Size == 1:
		return true
	case world == 0:
		return l.Joined && !l.InShell
	}
	return world == l.Size
}

// programs are the launchers' names, as the kernel keeps them.
var programs = []string{
	"mpirun", "mpirun.openmpi", "mpirun.mpich", "mpirun_rsh", "mpiexec", "mpiexec.openmpi", "mpiexec.mpich", "mpiexec.hydra",
	"orterun", "prterun", "prun", "srun", "aprun", "jsrun", "ibrun",
}

// IsDaemon tells whether a program of that name starts ranks for a launcher.
func IsDaemon(name string) bool {
	return name == "orted" || name == "prted" || name == "hydra_pmi_proxy"
}

// IsProgram tells whether a program of that name is a launcher.
func IsProgram(name string) bool { return slices.Contains(programs, name) }
