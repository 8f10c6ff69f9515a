package watchdog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
)

// goroutine is one that runs the user's code.
type goroutine struct {
	state string
	// inner is the innermost function outside Go's runtime.
	inner       string
	innerIsOurs bool
	frame       traceback.Frame
	trail       traceback.Trail
	// first says that it is the goroutine of main.
	first bool
	// panicked is where it panicked, if it is running deferred calls for that.
	panicked traceback.Frame
	// awaiting says that it waits for requests, and delegating for a call on a goroutine of ours.
	awaiting, delegating bool
	unreadable           bool
	// inForeignCall says that the C code which it has called is in a call of MPI.
	inForeignCall bool
	// ours lists the functions of this library that it is in, and arguments their words.
	ours      string
	arguments []string
}

// parseGoroutines reads a dump of all stacks.
func parseGoroutines(dump string) []*goroutine {
	var all []*goroutine
	for text := range strings.SplitSeq(dump, "\n\n") {
		g := parseGoroutine(strings.Split(text, "\n"))
		if g.unreadable || g.frame.Function != "" && !strings.HasPrefix(g.inner, "testing.") {
			all = append(all, g)
		}
	}
	return all
}

// header matches a stack's first line up to the end of its state, which a time, a lock or labels may follow.
var header = regexp.MustCompile(`^goroutine \d+ [^[]*\[([^,\]]+?)(?: labels:|[,\]])`)

func parseGoroutine(lines []string) *goroutine {
	g := &goroutine{first: strings.HasPrefix(lines[0], "goroutine 1 ")}
	match := header.FindStringSubmatch(lines[0])
	g.unreadable = match == nil || len(lines) < 3
	if match != nil {
		g.state = match[1]
	}
	// fallback stands in if no frame is the program's own.
	var fallback traceback.Frame
	inPanic := false
	for i := 1; i+1 < len(lines); i++ {
		where, isFrame := strings.CutPrefix(lines[i+1], "\t")
		if !isFrame {
			continue
		}
		file, line := parsePlace(where)
		if creator, isLast := strings.CutPrefix(lines[i], "created by "); isLast {
			// After "go c.Barrier()", nothing else tells that the goroutine is the user's.
			function, _, _ := strings.Cut(creator, " in goroutine ")
			if fallback.Function == "" && g.ours != "" && traceback.IsUsers(function, file) && !traceback.IsStandard(function, file) {
				fallback = traceback.NewFrame(function, file, line)
			}
			break
		}
		function := lines[i][:max(strings.LastIndex(lines[i], "("), 0)]
		isStandard, isOurs, isUsers := traceback.IsStandard(function, file), traceback.IsOurs(function, file), traceback.IsUsers(function, file)
		if g.inner == "" && (!isStandard && !strings.HasPrefix(function, "runtime.") || strings.HasPrefix(function, "testing.")) {
			g.inner, g.innerIsOurs = function, isOurs
		}
		inPanic = inPanic || function == "panic"
		if isUsers && !isStandard {
			g.trail.Add(function, file, line)
			if inPanic && g.panicked.Function == "" {
				g.panicked = traceback.NewFrame(function, file, line)
			}
		}
		switch {
		case g.frame.Function != "":
		case isOurs:
			g.ours += function + " "
			g.awaiting = g.awaiting || strings.HasSuffix(function, "core.KeepWaiting") || strings.HasSuffix(function, "core.KeepPolling")
			g.delegating = g.delegating || strings.HasSuffix(function, "core.awaitOrGiveUp") || strings.HasSuffix(function, "core.RunUntilReleased")
			g.arguments = append(g.arguments, strings.FieldsFunc(lines[i][len(function):], func(r rune) bool { return strings.ContainsRune("(){}?, ", r) })...)
			fallback = traceback.Frame{} // What we call is not the user's.
		case !isUsers:
		case !isStandard:
			g.frame = traceback.NewFrame(function, file, line)
		case g.ours == "":
			fallback = traceback.NewFrame(function, file, line)
		}
	}
	if g.frame.Function == "" {
		g.frame = fallback
	}
	return g
}

// parsePlace reads a frame's second line, such as "/src/heat.go:41 +0x1d".
func parsePlace(where string) (file string, line int) {
	colon := strings.LastIndex(where, ":")
	number, _, _ := strings.Cut(where[colon+1:], " ")
	line, _ = strconv.Atoi(number)
	return where[:max(colon, 0)], line
}

// The states in which only another goroutine can wake one, and those in which a
// timer can too. Any state that we do not know may be a running one.
var (
	parkedStates = []string{
		"chan send", "chan send (nil chan)", "chan receive (nil chan)", "select (no cases)", "semacquire", "coroutine",
		"sync.Cond.Wait", "sync.Mutex.Lock", "sync.RWMutex.Lock", "sync.RWMutex.RLock", "sync.WaitGroup.Wait",
	}
	timedStates = []string{"chan receive", "select"}
)

func (g *goroutine) parked() bool {
	return !g.unreadable && (slices.Contains(parkedStates, g.state) || slices.Contains(timedStates, g.state))
}

// inLibrary tells whether a call of ours has taken it into C.
func (g *goroutine) inLibrary() bool { return g.state == "syscall" && g.ours != "" }

// inForeignCode tells whether it has called C code that is not ours.
func (g *goroutine) inForeignCode() bool {
	isForeign := !g.innerIsOurs || strings.Contains(g.ours, "interpose.RunFinalCallbacks")
	return g.state == "syscall" && isForeign && (strings.Contains(g.inner, "._Cfunc_") || strings.Contains(g.inner, "._C2func_"))
}

// works tells whether it could act, and is in no call of MPI.
func (g *goroutine) works() bool {
	return g.canAct() && !g.awaiting && !g.innerIsOurs && !g.inForeignCall
}

// canAct tells whether it is in MPI, or could call it without help from another goroutine.
func (g *goroutine) canAct() bool {
	return !g.parked() || g.delegating || slices.Contains(timedStates, g.state) && !g.innerIsOurs
}

func (g *goroutine) locate(a *hang.Activity) {
	locate(a, g.trail)
	a.Function, a.Place = g.frame.Function, g.frame.Place
}

func locate(a *hang.Activity, trail traceback.Trail) {
	var callers []string
	for i, frame := range trail.Frames {
		if i == 0 {
			a.Function, a.Place = frame.Function, frame.Place
		} else {
			callers = append(callers, frame.Function+" "+frame.Place)
		}
	}
	a.Callers = strings.Join(callers, ", ")
}

func (g *goroutine) panicActivity(op string) hang.Activity {
	return hang.Activity{Kind: hang.Idle, Op: op, Function: g.panicked.Function, Place: g.panicked.Place, Failing: true}
}

func (g *goroutine) activity() hang.Activity {
	a := hang.Activity{Kind: hang.Busy, Op: "computing"}
	g.locate(&a)
	switch {
	case g.parked():
		a.Kind, a.Op = hang.Idle, "waiting for another goroutine ("+g.state+")"
	case g.state == "sleep":
		a.Op = "sleeping"
	case g.state == "IO wait":
		a.Op = "doing I/O"
	case g.innerIsOurs:
		a.Op = "polling MPI"
	case g.state == "syscall":
		a.Op = "in C code or a system call"
	}
	return a
}
