package caller

import (
	"os"
	"runtime"
	"strings"
	"sync"
)

// Deferrer returns the function whose defer statement has led to the call with that stack, or "". It knows
// a call that is deferred itself, or from a function literal, by the names that Go's compiler gives to those.
func Deferrer(stack *Deep) string {
	const reach = 2 // The call may be in a function that the literal calls.
	for i := range reach {
		inner, outer := compiledFunction(stack[i]), compiledFunction(stack[i+1])
		switch {
		case outer == "runtime.deferreturn":
			return compiledFunction(stack[i+2])
		case strings.HasPrefix(inner, outer+".deferwrap"), strings.HasPrefix(inner, outer+".func"):
			return outer
		}
	}
	return ""
}

// compiledFunction names the function that holds a return address, and not one that is inlined there.
func compiledFunction(address uintptr) string {
	f := runtime.FuncForPC(address - 1)
	if f != nil {
		return runtime.FuncForPC(f.Entry()).Name()
	}
	return ""
}

// NotDeferred is what FindDeferral gives for a stack that shows no deferred call.
const NotDeferred = -1

// FindDeferral finds the innermost deferred call, in a stack that has all frames. It returns the index of the address in the function that has deferred it.
func FindDeferral(stack []uintptr) int {
	for i := 1; i < len(stack) && stack[i] != 0; i++ {
		inner, outer := compiledFunction(stack[i-1]), compiledFunction(stack[i])
		if inner == "runtime.deferreturn" || inner == "runtime.gopanic" || strings.HasPrefix(inner, outer+".deferwrap") || knownToDefer(stack[i], stack[i-1]) {
			return i
		}
	}
	return NotDeferred
}

var deferringCalls sync.Map

func knownToDefer(outer, inner uintptr) bool {
	call := [2]uintptr{outer, inner}
	answer, known := deferringCalls.Load(call)
	if !known {
		answer = defers(outer, inner)
		deferringCalls.Store(call, answer)
	}
	return answer.(bool)
}

// defers asks the source file, if that is at hand, since the compiler calls a literal or a function without arguments and results as if it
// were not deferred. The call must be made on a line that returns, and a defer statement before that must begin the literal or name the function.
func defers(outer, inner uintptr) bool {
	file, first := entryLine(outer)
	_, last := runtime.FuncForPC(outer - 1).FileLine(outer - 1)
	source, _ := os.ReadFile(file)
	lines := strings.Split(string(source), "\n")
	if first < 1 || last < first || last > len(lines) {
		return false
	}
	name := compiledFunction(inner)
	call := name[strings.LastIndex(name, ".")+1:] + "()"
	leaving := strings.TrimSpace(lines[last-1])
	if !strings.HasPrefix(leaving, "}") && !strings.HasPrefix(leaving, "return") || strings.Contains(leaving, call) {
		return false
	}
	innerFile, innerLine := entryLine(inner)
	for n := first; n <= last; n++ {
		statement, isDefer := strings.CutPrefix(strings.TrimSpace(lines[n-1]), "defer ")
		if isDefer && (innerFile == file && innerLine == n || strings.HasSuffix(statement, call)) {
			return true
		}
	}
	return false
}

// entryLine returns where the function that holds a return address begins.
func entryLine(address uintptr) (file string, line int) {
	entry := runtime.FuncForPC(address - 1).Entry()
	return runtime.FuncForPC(entry).FileLine(entry)
}
