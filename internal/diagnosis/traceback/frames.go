// Package traceback takes a goroutine's stack, and tells the user's frames from ours and from Go's own.
package traceback

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

const (
	module   = "github.com/mpiguard/mpiguard/"
	maxDepth = 48
)

// Frame is one line of a stack, as a report shows it.
type Frame struct {
	Function string `json:"function"` // main.step
	Place    string `json:"place"`    // heat.go:41
}

// NewFrame shortens a function's full name and its file's path.
func NewFrame(function, file string, line int) Frame {
	return Frame{path.Base(function), fmt.Sprintf("%s:%d", path.Base(file), line)}
}

// Stack returns the program counters of the calling goroutine.
func Stack() []uintptr {
	var pcs [maxDepth]uintptr
	return slices.Clone(pcs[:runtime.Callers(2, pcs[:])])
}

// Inside counts the frames of the named function on the calling goroutine.
func Inside(function string) int {
	pcs := make([]uintptr, 256)
	for runtime.Callers(2, pcs) == len(pcs) {
		pcs = make([]uintptr, 2*len(pcs))
	}
	count := 0
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.TrimPrefix(frame.Function, module) == function {
			count++
		}
	}
	return count
}

// Panicking tells whether the caller is a deferred call of a panic, recovered or not.
func Panicking() bool { return Inside("runtime.gopanic") > 0 }

// Caller returns the innermost user's frame of stack, if there is one.
func Caller(stack []uintptr) Frame { return cmp.Or(UserFrames(stack)...) }

// UserFrames resolves stack, leaving out our frames and Go's own.
func UserFrames(stack []uintptr) (user []Frame) {
	EachUserFrame(stack, func(function, file string, line int) { user = append(user, NewFrame(function, file, line)) })
	return user
}

// EachUserFrame is [UserFrames] with whole names and paths.
func EachUserFrame(stack []uintptr, visit func(function, file string, line int)) {
	frames := runtime.CallersFrames(stack)
	for more := len(stack) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if IsUsers(frame.Function, frame.File) {
			visit(frame.Function, frame.File, frame.Line)
		}
	}
}

// root is the folder of this library's sources, as stacks spell it.
var root = func() string {
	_, file, _, _ := runtime.Caller(0)
	return strings.TrimSuffix(file, "internal/diagnosis/traceback/frames.go")
}()

// inlinedClosure matches a closure that bears the name of the function into which its own was inlined.
var inlinedClosure = regexp.MustCompile(`\.[A-Z]\w*(\[\.\.\.\])?(\.\w+)*\.func\d`)

// IsOurs tells whether a frame belongs to this module, apart from the programs that use it.
func IsOurs(function, file string) bool {
	rest, inside := strings.CutPrefix(function, module)
	own, below := strings.CutPrefix(file, root)
	if below && (inside || inlinedClosure.MatchString(function)) {
		rest, inside = own, true
	}
	folder, _, _ := strings.Cut(rest, "/")
	return inside && !strings.HasSuffix(file, "_test.go") && !slices.Contains([]string{"cmd", "examples", "tests"}, folder)
}

// IsUsers tells whether a report should show the frame.
func IsUsers(function, file string) bool {
	pkg, _, named := strings.Cut(function, ".")
	isCgo := strings.Contains(function, "._Cfunc_") || strings.HasPrefix(function, "_cgoexp_")
	isRuntime := strings.HasPrefix(pkg, "internal/") || slices.Contains([]string{"runtime", "testing", "sync", "os/signal"}, pkg)
	return named && !isCgo && !isRuntime && !IsOurs(function, file)
}

// build is what tells Go's own frames from those of modules.
type build struct {
	// goSources is the folder of Go's own sources, or "" if paths were trimmed.
	goSources               string
	mainPackage, mainModule string
	modules                 []string
}

var thisBuild = sync.OnceValue(func() (b build) {
	pc := reflect.ValueOf(runtime.Gosched).Pointer()
	file, _ := runtime.FuncForPC(pc).FileLine(pc)
	b.goSources = file[:max(strings.LastIndex(file, "runtime/"), 0)]
	if info, known := debug.ReadBuildInfo(); known {
		b.mainPackage, b.mainModule, b.modules = info.Path, info.Main.Path, []string{info.Main.Path}
		for _, dependency := range info.Deps {
			b.modules = append(b.modules, dependency.Path)
		}
	}
	return b
})

// IsStandard tells whether a frame belongs to Go's standard library.
func IsStandard(function, file string) bool { return thisBuild().isStandard(function, file) }

func (b build) isStandard(function, file string) bool {
	if b.goSources != "" {
		return strings.HasPrefix(file, b.goSources)
	}
	// A trimmed path begins with its package's. Only Go's own, and modules that are never fetched, have no dot there.
	first, _, _ := strings.Cut(file, "/")
	if first == "" || strings.Contains(first, ".") {
		return false
	}
	// A program may be named like a package of Go's, but its own functions begin with "main.".
	if strings.HasPrefix(function, b.mainPackage+".") {
		return true
	}
	return !slices.ContainsFunc(b.modules, func(module string) bool { return strings.HasPrefix(file, module+"/") })
}

// isProgram tells whether a function belongs to the main module.
func (b build) isProgram(function string) bool {
	rest, inside := strings.CutPrefix(function, b.mainModule)
	return strings.HasPrefix(function, "main.") || inside && strings.IndexAny(rest, "./") == 0
}

// callersShown is how many frames lead on from the innermost, unless it takes more to reach the program's own.
const callersShown = 2

// Trail picks from a stack's user frames, innermost first, those that a hang report shows.
type Trail struct {
	Frames     []Frame
	reachesOwn bool
}

// Add offers the next frame outward.
func (t *Trail) Add(function, file string, line int) {
	own := thisBuild().isProgram(function)
	if len(t.Frames) <= callersShown || own && !t.reachesOwn {
		t.Frames, t.reachesOwn = append(t.Frames, NewFrame(function, file, line)), t.reachesOwn || own
	}
}

// TrailOf resolves a stack.
func TrailOf(stack []uintptr) (t Trail) {
	EachUserFrame(stack, t.Add)
	return t
}

// Goroutines returns the stack of every goroutine, as a panic prints it.
func Goroutines() string {
	for size := 1 << 16; ; size *= 4 {
		buf := make([]byte, size)
		n := runtime.Stack(buf, true)
		if n < size {
			return string(buf[:n])
		}
	}
}
