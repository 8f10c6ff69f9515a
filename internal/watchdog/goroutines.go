package watchdog

import (
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/hang"
)

// goroutine is one that runs the user's code.
type goroutine struct {
	state string
	// inner is the innermost function outside Go's runtime.
	inner       string
	innerIsOurs bool
	frame       abort.Frame
	awaiting    bool
	// ours lists the functions of this library that it is in, and arguments their words.
	ours      string
	arguments []string
}

// standardLibrary is the folder of Go's own sources, or "" if paths were trimmed.
var standardLibrary = sync.OnceValue(func() string {
	pc := reflect.ValueOf(strconv.Itoa).Pointer()
	file, _ := runtime.FuncForPC(pc).FileLine(pc)
	folder, _, _ := strings.Cut(file, "strconv/")
	return strings.TrimSuffix(folder, "internal/")
})

// parseGoroutines reads a dump of all stacks.
func parseGoroutines(dump string) []*goroutine {
	var all []*goroutine
	for text := range strings.SplitSeq(dump, "\n\n") {
		if g := parseGoroutine(strings.Split(text, "\n")); g.frame.Function != "" && !strings.HasPrefix(g.inner, "testing.") {
			all = append(all, g)
		}
	}
	return all
}

func parseGoroutine(lines []string) *goroutine {
	g := &goroutine{}
	_, g.state, _ = strings.Cut(lines[0], "[")
	g.state = g.state[:max(strings.IndexAny(g.state, ",]"), 0)]
	var standard abort.Frame
	for i := 1; i+1 < len(lines) && !strings.HasPrefix(lines[i], "created by "); i++ {
		where, isFrame := strings.CutPrefix(lines[i+1], "\t")
		if !isFrame {
			continue
		}
		function := lines[i][:max(strings.LastIndex(lines[i], "("), 0)]
		colon := max(strings.LastIndex(where, ":"), 0)
		number, _, _ := strings.Cut(where[colon+1:], " ")
		line, _ := strconv.Atoi(number)
		isStandard := standardLibrary() != "" && strings.HasPrefix(where, standardLibrary())
		if g.inner == "" && (!isStandard && !strings.HasPrefix(function, "runtime.") || strings.HasPrefix(function, "testing.")) {
			g.inner, g.innerIsOurs = function, abort.IsOurs(function, where[:colon])
		}
		switch {
		case g.frame.Function != "":
		case abort.IsOurs(function, where[:colon]):
			g.ours += function + " "
			g.awaiting = g.awaiting || strings.HasSuffix(function, "core.Await")
			g.arguments = append(g.arguments, strings.FieldsFunc(lines[i][len(function):], func(r rune) bool { return strings.ContainsRune("(){}?, ", r) })...)
			standard = abort.Frame{} // What we call is not the user's.
		case !abort.IsUsers(function, where[:colon]):
		case !isStandard:
			g.frame = abort.NewFrame(function, where[:colon], line)
		case g.ours == "":
			standard = abort.NewFrame(function, where[:colon], line)
		}
	}
	if g.frame.Function == "" {
		g.frame = standard
	}
	return g
}

// parked tells whether only another goroutine, or a timer, can wake it.
func (g *goroutine) parked() bool {
	return slices.ContainsFunc([]string{"chan ", "select", "sync.", "semacquire", "coroutine"}, func(state string) bool {
		return strings.HasPrefix(g.state, state)
	})
}

// canAct tells whether it could call MPI without help from another goroutine.
// A channel may be a timer's.
func (g *goroutine) canAct() bool {
	timed := strings.HasPrefix(g.state, "chan receive") || g.state == "select"
	return !g.parked() || timed && !g.innerIsOurs
}

func (g *goroutine) activity() hang.Activity {
	a := hang.Activity{Kind: hang.Busy, Op: "computing", Function: g.frame.Function, Place: g.frame.Place}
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
