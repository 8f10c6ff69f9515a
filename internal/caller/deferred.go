package caller

import (
	"runtime"
	"strings"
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
	if f := runtime.FuncForPC(address - 1); f != nil {
		return runtime.FuncForPC(f.Entry()).Name()
	}
	return ""
}
