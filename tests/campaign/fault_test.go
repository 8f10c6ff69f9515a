package campaign

import (
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
)

// The moments that are not a step's id.
const (
	beforeInit = -iota - 1
	atTheEnd
	inAHook
	afterFinalize
)

const (
	cause = "the first cause"
	// struck starts the line by which a rank says that its failure has come.
	struck = "campaign: struck"
)

// way is a way to fail.
type way struct {
	name string
	// status is the job's, or 0 for any other than 0. The output must match says.
	status int
	says   string
	// needsMPI says that it works only between Init and Finalize, and kills that ULFM can recover from it.
	needsMPI, kills bool
	fail            func(*comm.Comm) error
}

func signal(sig syscall.Signal) func(*comm.Comm) error {
	return func(*comm.Comm) error {
		err := syscall.Kill(os.Getpid(), sig)
		time.Sleep(time.Hour)
		return err
	}
}

func exit(status int) func(*comm.Comm) error {
	return func(*comm.Comm) error { os.Exit(status); return nil }
}

func raiseOn(h *errhandler.Handler) func(*comm.Comm) error {
	return func(*comm.Comm) error {
		return errors.Join(mpi.Self().SetErrhandler(h), mpi.Self().CallErrhandler(errors.New(cause)))
	}
}

const (
	anyReport   = `(?m)^mpiguard: (rank \d|no rank has|the job can never)`
	hangReport  = `(?m)^mpiguard: (no rank has|the job can never)`
	unfinalized = `mpiguard: rank \d of \d .*without Finalize`
	abortReport = `mpiguard: rank \d .*C code.* has called MPI_Abort with the code 56.*\n.*foreign\.Do .*\n.*abortInC +foreign_test.go:\d+`
	notSame     = `(?m)^mpiguard: .*ranks disagree`
)

var ways = []way{
	{"error", 1, cause, true, false, func(*comm.Comm) error { return errors.New(cause) }},
	{"fatal", 1, cause, true, false, raiseOn(errhandler.Fatal)},
	{"throw", 1, cause, true, false, raiseOn(errhandler.Throw)},
	{"panic", 2, cause, false, true, func(*comm.Comm) error { panic(cause) }},
	{"panic elsewhere", 2, cause, false, true, func(*comm.Comm) error { go func() { panic(cause) }(); select {} }},
	{"Goexit", 0, "Goexit", true, true, func(*comm.Comm) error { runtime.Goexit(); return nil }},
	{"exit 0", 0, unfinalized, true, false, exit(0)},
	{"exit 3", 0, unfinalized, false, false, exit(3)},
	{"log.Fatal", 0, cause, false, false, func(*comm.Comm) error { log.Fatal(cause); return nil }},
	{"TERM", 143, "SIGTERM", true, false, signal(syscall.SIGTERM)},
	{"SEGV", 139, "SIGSEGV", true, true, signal(syscall.SIGSEGV)},
	{"KILL", 0, `without Finalize|has died|dead|(?i)signal:? 9`, false, true, signal(syscall.SIGKILL)},
	{"MPI_Abort", abortCode, abortReport, true, false, abortInC},
	{name: "other operation", status: 1, says: notSame, needsMPI: true},
	{name: "skipped step", says: anyReport, needsMPI: true},
	{name: "skipped Free", says: anyReport, needsMPI: true},
	{name: "skipped Wait", says: anyReport, needsMPI: true},
	{name: "skipped Exchange", says: anyReport, needsMPI: true},
	{name: "skipped Run", says: anyReport, needsMPI: true},
}

// fault is the one failure of a job. Nil is none.
type fault struct {
	*way
	moment  int
	victims []int
	// rank is this process's, in a rank.
	rank int
	done atomic.Bool
}

func newFault(p *plan, seed uint64, which int) *fault {
	if which == 0 {
		return nil
	}
	random := rand.New(rand.NewPCG(seed, uint64(which)))
	for {
		f := &fault{way: &ways[random.IntN(len(ways))], moment: pick(random, p.all...).id}
		if random.IntN(4) == 0 {
			f.moment = pick(random, beforeInit, atTheEnd, inAHook, afterFinalize)
		}
		f.victims = random.Perm(p.ranks)[:pick(random, 1, 1, 1+random.IntN(p.ranks), p.ranks)]
		if slices.Contains([]string{"other operation", "skipped Exchange", "skipped Run"}, f.name) { // Few steps allow these, so it looks for one.
			f.moment = 1 + slices.IndexFunc(p.all, func(s *step) bool { return f.isNoticedAt(p, s) })
			f.victims = f.victims[:1]
		}
		if f.fits(p) {
			return f
		}
	}
}

func (f *fault) outsideMPI() bool { return f.moment == beforeInit || f.moment == afterFinalize }

func (f *fault) fits(p *plan) bool {
	switch {
	case f.fail == nil:
		return f.moment > 0 && len(f.victims) == 1 && f.isNoticedAt(p, p.all[f.moment-1])
	case f.name == "Goexit":
		return p.usesRun && !f.outsideMPI() // Elsewhere it would end main's goroutine, and no more.
	case f.name == "KILL" && p.tolerant && (f.moment == afterFinalize || f.moment == beforeInit && len(f.victims) == p.ranks):
		return false // Nothing of ours is there to speak.
	}
	return !f.needsMPI || !f.outsideMPI()
}

// isNoticedAt reports whether the manual promises to notice the mistake. It lists no leaks
// of C's, and inside ulfm.Run it compares nothing on a communicator that C has made.
func (f *fault) isNoticedAt(p *plan, s *step) bool {
	isOneOf := func(names ...string) bool { return slices.Contains(names, s.kind.name) }
	compared := !p.recovers || !isInPartOfC(p.steps, s.id, false)
	switch f.name {
	case "skipped step":
		return isOneOf("ring", "C ring", "checkpoint") || compared && isOneOf("collective", "C collective", "varying")
	case "other operation":
		return compared && isOneOf("collective", "C collective") && (s.whichCollective() == allreduce || s.whichCollective() == scan)
	case "skipped Wait":
		return isOneOf("requests")
	case "skipped Exchange":
		return isOneOf("field")
	case "skipped Run":
		return compared && isOneOf("NewPlan", "PlanTo")
	}
	return isOneOf("batch", "part", "window", "file")
}

func (f *fault) isDue(moment int) bool {
	if f == nil || f.moment != moment || !slices.Contains(f.victims, f.rank) || f.done.Swap(true) {
		return false
	}
	fmt.Println(struck)
	return true
}

func (f *fault) strike(moment int, c *comm.Comm) error {
	if f == nil || f.fail == nil || !f.isDue(moment) {
		return nil
	}
	return f.fail(c)
}

// skips leaves a rank that is alone to its step, which nobody would miss.
func (f *fault) skips(t turn, what string) bool {
	return f != nil && f.name == "skipped "+what && (what != "step" || t.c.Size() > 1) && f.isDue(t.id)
}

func (f *fault) changesOperation(t turn) bool {
	return f != nil && f.name == "other operation" && f.moment == t.id && t.c.Size() > 1
}

// operation returns the one that this rank gives to the step's reduction.
func operation[Op comparable](t turn, usual, other Op) Op {
	if t.fault.changesOperation(t) && t.fault.isDue(t.id) {
		return other
	}
	return usual
}

func (f *fault) String() string {
	if f == nil {
		return "no failure"
	}
	when := map[int]string{beforeInit: "before Init", atTheEnd: "at the end", inAHook: "in a hook", afterFinalize: "after Finalize"}[f.moment]
	if f.moment > 0 {
		when = fmt.Sprint("at step ", f.moment)
	}
	return fmt.Sprintf("%s on ranks %v %s", f.name, f.victims, when)
}
