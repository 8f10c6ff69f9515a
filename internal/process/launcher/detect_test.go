package launcher

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	ownPID = 77
	// step is a Slurm step of four tasks, and single one of one.
	step   = "SLURM_JOB_ID=9 SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_TASKS_PER_NODE=2(x2) SLURM_PROCID=0 "
	single = "SLURM_JOB_ID=9 SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 "
	task   = "SLURM_TASK_PID=77 "
	child  = "SLURM_TASK_PID=76 "
	shell  = child + "SLURM_PTY_PORT=4000 "
)

func detect(variables string) Launch {
	values := map[string]string{}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	return Detect(func(name string) string { return values[name] }, ownPID)
}

func TestDetect(t *testing.T) {
	const openMPI = "OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_LOCAL_SIZE=3 "
	for variables, want := range map[string]Launch{
		"":                                     {RanksOnHost: 1},
		"SLURM_JOB_ID=9":                       {RanksOnHost: 1},
		"PMI_SIZE=many":                        {Kind: Other, RanksOnHost: 1},
		step + shell:                           {RanksOnHost: 1, Guest: true},
		single + child + "PMI_SIZE=1 PMI_FD=6": {RanksOnHost: 1, Guest: true},
		openMPI:                                {Kind: OpenMPI4, Rank: 5, Size: 6, SizeVariable: "OMPI_COMM_WORLD_SIZE", RanksOnHost: 3},
		step + openMPI:                         {Kind: OpenMPI4, Rank: 5, Size: 6, SizeVariable: "OMPI_COMM_WORLD_SIZE", RanksOnHost: 3},
		openMPI + "PRTE_LAUNCHED=1":            {Kind: OpenMPI5, Rank: 5, Size: 6, SizeVariable: "OMPI_COMM_WORLD_SIZE", RanksOnHost: 3},
		step + "PMI_SIZE=8 PMI_RANK=7 PMI_FD=6 MPI_LOCALNRANKS=4": {Kind: Hydra, Rank: 7, Size: 8, SizeVariable: "PMI_SIZE", RanksOnHost: 4, PMI: 6},
		step + task + "PMIX_RANK=3 PMIX_NAMESPACE=slurm.pmix.9.2": {
			Kind: Srun, Rank: 3, Size: 4, SizeVariable: "SLURM_STEP_NUM_TASKS", RanksOnHost: 2, Step: "9.2", IsTask: true, Joined: true,
		},
	} {
		assert.Equal(t, want, detect(variables), variables)
	}
}

func TestOnlyAStepOfRanksIsTheJobs(t *testing.T) {
	for name, c := range map[string]struct {
		variables string
		world     int
		owned     bool
	}{
		"ranks":                                {step + task + "PMI_SIZE=4", 4, true},
		"ranks within Init":                    {step + task + "PMI_SIZE=4", 0, true},
		"ranks that a wrapper has started":     {step + child + "PMI_SIZE=4", 4, true},
		"the one task":                         {single + task, 1, true},
		"a program in the one task's script":   {single + child + "PMI_SIZE=1", 1, false},
		"a program in an interactive shell":    {single + shell, 1, false},
		"the same in a step of several tasks":  {step + shell, 1, false},
		"the same, with PMI, within Init":      {step + shell + "PMI_SIZE=4", 0, false},
		"one of many independent tasks":        {step + task, 1, false},
		"the same within Init":                 {step + task, 0, false},
		"the ranks of an mpirun inside a step": {step + task + "OMPI_COMM_WORLD_SIZE=4", 4, false},
	} {
		assert.Equal(t, c.owned, detect(c.variables).OwnsStep(c.world), name)
	}
}
