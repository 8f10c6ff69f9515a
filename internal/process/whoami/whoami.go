// Package whoami knows this process's place in the job, also before Init and after Finalize.
package whoami

import (
	"fmt"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

type place struct{ rank, size int }

// process belongs to no job, since reports name the rank before Init too.
var process struct {
	place   atomic.Pointer[place]
	program atomic.Pointer[string]
}

func init() {
	// Until Init, only the launcher knows who we are.
	l := launcher.Current()
	Identify(l.Rank, max(l.Size, l.Rank+1))
}

// Identify records this process's place in the world.
func Identify(rank, size int) { process.place.Store(&place{rank, size}) }

// Rank returns this process's world rank.
func Rank() int { return process.place.Load().rank }

// Size returns the number of ranks in the world.
func Size() int { return process.place.Load().size }

// NameProgram records which of the job's several programs this rank runs.
func NameProgram(number int, name string) {
	process.program.Store(new(fmt.Sprintf("program %d %q", number, name)))
}

// Program words this rank's program, or gives "" if the job has only one.
func Program() string {
	if name := process.program.Load(); name != nil {
		return *name
	}
	return ""
}
