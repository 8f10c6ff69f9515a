package ending

import (
	"strings"
	"time"

	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// MostReports bounds the reports of a job in which many ranks fail. In a job of
// no more ranks, each gives its own at once. In a larger one, they leave that to one rank.
const MostReports = 8

// Held returns the failure of its own that this rank has left to another to report, or nil.
func Held() *Termination { return rank.held.Load() }

// mayBeOneOfMany tells whether a rank's own termination is held back. After a crash, the report is out and the library may be stuck.
func (t Termination) mayBeOneOfMany() bool {
	return !t.Shared && t.Report != "" && whoami.Size() > MostReports && rank.abortFuncs.Load().EndJob != nil
}

// leaveWithSentinel has the report's first line said if the program exits before the rest is out.
func (t Termination) leaveWithSentinel() {
	const room = 900
	line, _, _ := strings.Cut(t.Report, "\n")
	if sayAtExit := rank.abortFuncs.Load().SayAtExit; sayAtExit != nil {
		sayAtExit(strings.ToValidUTF8(line[:min(len(line), room)], "") + "; the rank has then ended without Finalize")
	}
}

// reportDelay is how much longer than the lowest ranks a rank waits before it gives a report that
// no other rank has taken. Each second lets eight times as many ranks report, and their abort ends the rest before those do.
func reportDelay(rank int) (wait time.Duration) {
	for ; rank >= MostReports; rank /= MostReports {
		wait += time.Second
	}
	return wait
}
