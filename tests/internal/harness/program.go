package harness

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

// A Program is a main function that the test binary runs in place of its tests,
// for tests of a job's status and output.
type Program []string

const programFlag = "-program"

var programs = map[string]func(){}

// Define makes a program. Call it from a package-level variable, so that the ranks have it too.
func Define(main func()) Program {
	name := strconv.Itoa(len(programs))
	programs[name] = main
	self, err := os.Executable()
	Must(err)
	return Program{self, programFlag, name}
}

// DefineRun makes a program that is one call of mpi.Run.
func DefineRun(fn func(context.Context, *comm.Comm) error, opts ...mpi.Option) Program {
	return Define(func() { mpi.Run(fn, opts...) })
}

// With appends arguments.
func (p Program) With(args ...string) Program { return append(p[:len(p):len(p)], args...) }

// Flagged puts the launcher's flags in front.
func (p Program) Flagged(flags ...string) Program { return Program(flags).With(p...) }

// Call runs the main function in this process. The program must have no flags in front.
func (p Program) Call() { programs[p[2]]() }

// And adds ranks of another program to the job.
func (p Program) And(ranks int, other Program) Program {
	return p.With(":", "-n", fmt.Sprint(ranks)).With(other...)
}

// WithPeers gives the setting to this program alone.
func (p Program) WithPeers(list string) Program { return p.Flagged("env", "MPIGUARD_PEERS="+list) }

// Tolerant starts the program under ULFM.
func Tolerant(p Program) Program { return p.Flagged("--with-ft", "ulfm") }

// ULFMForAll gives every program of a job the cures that must match, which mpiguard sets only if peers is on.
var ULFMForAll = []string{"--with-ft", "ulfm", "--mca", "coll", "^hcoll,portals4,han", "--mca", "async_mpi_finalize", "1"}

// Uncured starts p without the cures that this process has put into its environment.
func Uncured(p Program, settings ...string) Program {
	words := []string{"env"}
	for _, variable := range []string{"OMPI_MCA_pml_ob1_max_rdma_per_request", "OMPI_MCA_btl_self_flags", "OMPI_MCA_osc_rdma_priority", "UCX_RCACHE_ENABLE"} {
		words = append(words, "-u", variable)
	}
	return p.Flagged(append(words, settings...)...)
}

// Arg returns what was given to with.
func Arg(i int) string { return os.Args[3+i] }
