package launcher

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/mpiguard/mpiguard/internal/process/peerlist"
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
	ranks, command := []int{own.Rank}, Self().commandLine()
	eachOnHost(own, func(rank int, p Process) {
		if p.commandLine() == command {
			ranks = append(ranks, rank)
		}
	})
	return ranks
}

// OtherProgramsOnHost returns the ranks on this host that are seen to run another program. With
// byCommand, other arguments make another program too, as they do for an interpreter.
func OtherProgramsOnHost(byCommand bool) peerlist.List {
	own, identify := Current(), Process.executable
	if byCommand {
		identify = Process.commandLine
	}
	if own.RanksOnHost == 1 {
		return nil
	}
	program, runsIt := identify(Self()), map[int]bool{own.Rank: true}
	eachOnHost(own, func(rank int, p Process) { runsIt[rank] = runsIt[rank] || identify(p) == program })
	maps.DeleteFunc(runsIt, func(_ int, same bool) bool { return same })
	if len(runsIt) == 0 {
		return nil
	}
	return peerlist.Of(slices.Collect(maps.Keys(runsIt))...)
}

// eachOnHost visits the processes that belong to the job's ranks. A rank may have several.
func eachOnHost(own Launch, visit func(rank int, p Process)) {
	for _, above := range Self().Ancestors() {
		l := above.launch()
		if l.Kind == own.Kind && l.Rank == own.Rank {
			continue // It is a script or a tool that the rank runs under.
		}
		for _, p := range above.Descendants() {
			l := p.launch()
			if l.Kind == own.Kind {
				visit(l.Rank, p.Process)
			}
		}
		break
	}
}

func (p Process) executable() string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", p.PID))
	return path
}

func (p Process) launch() Launch { return Detect(p.Environment(), p.PID) }

// commandLine returns the words of the process's command, each ended by a NUL.
func (p Process) commandLine() string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID))
	return string(line)
}
