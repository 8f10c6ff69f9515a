package ending

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/reportfile"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// Termination is why a job ends, and with which status.
type Termination struct {
	Cause         exit.Cause
	Report, Actor string
	// Shared says that many ranks see the failure, or that it may only follow from
	// another. One rank reports it, once no rank has a first cause to tell.
	Shared bool
	// At is when a rank's own failure came, if it is left to another rank to report.
	At time.Time
}

// AbortFuncs is how a rank reaches the others. Any of its functions may be nil.
type AbortFuncs struct {
	// EndJob ends every rank, and never returns.
	EndJob func(status int)
	// Relay passes a termination on to the rank that reports, and tells whether there is one.
	Relay func(Termination) bool
	// SayAtExit gives the sentinel the line to say if the rank ends by itself.
	SayAtExit func(line string)
}

// An EndHook records how this rank ends. It is told each termination, and whether that ends the rank alone.
type EndHook func(t Termination, alone bool)

// SetEndHook makes hook this rank's end hook.
func SetEndHook(hook EndHook) { rank.endHook.Store(&hook) }

func (t Termination) callEndHook(alone bool) {
	if hook := rank.endHook.Load(); hook != nil {
		(*hook)(t, alone)
	}
}

// SetAbortFuncs says how an abort reaches the other ranks from now on.
func SetAbortFuncs(funcs AbortFuncs) { rank.abortFuncs.Store(&funcs) }

// Abort prints text, says that actor is aborting, and ends the job. It never
// returns, and only the first caller is heard.
func Abort(cause exit.Cause, text, actor string) {
	Termination{Cause: cause, Report: text, Actor: actor}.Abort()
}

// AbortTogether is Abort for a [Termination] that is Shared.
func AbortTogether(cause exit.Cause, text, actor string) {
	Termination{Cause: cause, Report: text, Actor: actor, Shared: true}.Abort()
}

// Abort ends the job, and never returns.
func (t Termination) Abort() {
	t.At = time.Now()
	becomeAborting()
	t.callEndHook(false)
	isHeld := t.mayBeOneOfMany()
	if isHeld && rank.held.CompareAndSwap(nil, &t) {
		t.leaveWithSentinel()
	}
	if isHeld || t.Shared {
		wait := reportDelay(whoami.Rank())
		relay := rank.abortFuncs.Load().Relay
		if relay != nil && relay(t) {
			wait += deadline.Relay
		}
		time.Sleep(wait)
	}
	cmp.Or(Held(), &t).ReportAndAbort()
}

// ReportAndAbort is Abort by the rank that gives the report.
func (t Termination) ReportAndAbort() {
	becomeAborting()
	t.callEndHook(false)
	status := t.Cause.Status()
	claimReport()
	reportfile.Save("abort", struct {
		Status int    `json:"status"`
		Text   string `json:"text"`
		Time   string `json:"time"`
		Host   string `json:"host"`
	}{status, t.Report, report.Now(), report.Host()})
	t.Report = strings.Replace(t.Report, printedEarly(), "", 1)
	fmt.Fprintf(os.Stderr, "%smpiguard: %s is aborting the job (status %d) at %s\n", t.Report, t.Actor, status, report.Now())
	if endJob := rank.abortFuncs.Load().EndJob; endJob != nil {
		drainOutput()
		if rank.endHook.Load() != nil {
			time.Sleep(deadline.News) // The other ranks' heartbeats then show that they did not die before this report.
		}
		time.AfterFunc(deadline.Abort, func() { os.Exit(status) })
		endJob(status)
	}
	os.Exit(status)
}

// Die prints text and ends this rank through die, for the others to go on. A rank
// that is Aborting already ends the job instead.
func Die(cause exit.Cause, text, actor string, die func(status int)) {
	if Current() == Aborting {
		Abort(cause, text, actor)
	}
	becomeAborting()
	Termination{Cause: cause, Report: text, Actor: actor}.callEndHook(true)
	claimReport()
	fmt.Fprintf(os.Stderr, "%smpiguard: rank %d dies; any others go on without it (at %s)\n", text, whoami.Rank(), report.Now())
	drainOutput()
	die(cause.Status())
}

// Warn prints text before an abort that is not ours.
func Warn(text string) {
	fmt.Fprint(os.Stderr, text)
	drainOutput()
}

// claimReport returns to its first caller only, so that a rank gives one last report.
func claimReport() {
	rank.reportLock.Lock()
	rank.Lock()
	defer rank.Unlock()
	rank.reporting = true
}

// drainOutput waits for the launcher to read our pipes: it drops what is still
// in them when the job aborts.
func drainOutput() {
	until := time.Now().Add(deadline.Drain)
	for _, fd := range []int{unix.Stdout, unix.Stderr} {
		for hasUnreadOutput(fd) && time.Now().Before(until) {
			time.Sleep(time.Millisecond)
		}
	}
	time.Sleep(20 * time.Millisecond) // The launcher's proxy still has to pass it on.
}

// hasUnreadOutput tells whether fd is a pipe that is not empty.
func hasUnreadOutput(fd int) bool {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFIFO {
		return false
	}
	n, err := bytesInPipe(fd)
	return err == nil && n > 0
}
