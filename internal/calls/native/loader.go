package native

// #define _GNU_SOURCE
// #include "loader.h"
import "C"

import (
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"sort"
	"strings"
	"sync"
)

// CFrame is an address in C code, and what the dynamic loader knows of it.
type CFrame struct {
	// Offset counts from the start of File.
	PC, Offset uintptr
	// Symbol is empty unless File exports it, and File is empty if no loaded file holds the address.
	Symbol, File string
}

// Locate asks the loader about an address. That is slow, since it goes through all of the file's symbols.
func Locate(pc uintptr) CFrame {
	info := C.mpiguard_locate(C.uintptr_t(pc))
	return CFrame{pc, pc - uintptr(info.dli_fbase), C.GoString(info.dli_sname), C.GoString(info.dli_fname)}
}

// Base returns the address at which the frame's file is loaded, or 0.
func (f CFrame) Base() uintptr { return f.PC - f.Offset }

// HasHost tells whether the Go code is a library in another program, its host.
// The signal handlers need to know that before Go has started, and so signals.c has a test of its own.
var HasHost = sync.OnceValue(func() bool {
	info, known := debug.ReadBuildInfo()
	return known && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "-buildmode" && strings.HasPrefix(s.Value, "c-") })
})

// goText returns the bounds of the program's Go code. That is one block, so a binary search from within it finds both ends.
func goText() (start, end uintptr) {
	inside := reflect.ValueOf(runtime.FuncForPC).Pointer()
	reach := func(direction uintptr) uintptr {
		return inside + direction*uintptr(sort.Search(1<<30, func(distance int) bool {
			return runtime.FuncForPC(inside+direction*uintptr(distance)) == nil
		}))
	}
	return reach(^uintptr(0)) + 1, reach(1)
}
