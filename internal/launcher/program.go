package launcher

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/mpiguard/mpiguard/internal/peerlist"
)

// StartsSeveralPrograms tells whether the launcher says that the job has more than one program. Only Open MPI's does.
func StartsSeveralPrograms() bool { return len(programSizes()) > 1 }

func programSizes() []string { return strings.Fields(os.Getenv("OMPI_APP_CTX_NUM_PROCS")) }

// RanksOfProgram returns the ranks that run this rank's program, without their help. Unless
// the launcher tells, it finds those on this host, and complete says whether that is all.
func RanksOfProgram() (ranks peerlist.List, complete bool) {
	l, first := Current(), 0
	for _, word := range programSizes() {
		size, _ := strconv.Atoi(word)
		if l.Rank < first+size {
			return peerlist.Range(first, first+size-1), true
		}
		first += size
	}
	return peerlist.Of(ranksWithOwnCommand(l)...), l.RanksOnHost == l.Size
}

func ranksWithOwnCommand(own Launch) []int {
	self, ranks := Self(), []int{own.Rank}
	command := self.commandLine()
	for _, above := range self.Ancestors() {
		if l := above.launch(); l.Kind == own.Kind && l.Rank == own.Rank {
			continue // It is a script or a tool that the rank runs under.
		}
		for _, p := range above.Descendants() {
			if l := p.launch(); l.Kind == own.Kind && p.commandLine() == command {
				ranks = append(ranks, l.Rank)
			}
		}
		break
	}
	return ranks
}

func (p Process) launch() Launch { return Detect(p.Environment(), p.PID) }

// commandLine returns the words of the process's command, each ended by a NUL.
func (p Process) commandLine() string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID))
	return string(line)
}
