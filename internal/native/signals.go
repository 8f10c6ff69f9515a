package native

// #include "signals.h"
import "C"

import (
	"io"
	"reflect"
	"runtime"
	"sort"
	"syscall"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/launcher"
)

var handlersAtLoad C.mpiguard_handlers

func init() { C.mpiguard_save_handlers(&handlersAtLoad) }

// keepSignalHandlers returns a function that undoes any change to them. The
// libraries' handlers lack SA_ONSTACK, so a signal would crash Go.
func keepSignalHandlers() (restore func()) {
	saved := new(C.mpiguard_handlers)
	C.mpiguard_save_handlers(saved)
	return func() { C.mpiguard_restore_handlers(saved, 0) }
}

// ReclaimSignals removes the handlers that somebody else's MPI_Init installed.
func ReclaimSignals() { C.mpiguard_restore_handlers(&handlersAtLoad, 1) }

// IgnoredAtStart tells whether the process inherited the signal as ignored.
func IgnoredAtStart(signal syscall.Signal) bool {
	return C.mpiguard_ignored_at_start(C.int(signal)) != 0
}

// CatchCrashes writes the first of signals that Go does not turn into a panic
// to pipe, for ReadCrash. It also ends the job after Go's runtime has crashed,
// with the first line that it has written to goOutput.
func CatchCrashes(signals []syscall.Signal, pipe, goOutput uintptr, prefix string) {
	var set C.uint32_t
	for _, signal := range signals {
		set |= 1 << signal
	}
	start, end := goText()
	C.mpiguard_catch_crashes(set, C.int(pipe), C.int(goOutput), C.uintptr_t(start), C.uintptr_t(end), cString(prefix),
		(*C.mpiguard_endings)(launcher.Endings()))
}

// goText returns the bounds of the program's Go code, which is one block.
func goText() (start, end uintptr) {
	inside := reflect.ValueOf(runtime.FuncForPC).Pointer()
	reach := func(direction uintptr) uintptr {
		return inside + direction*uintptr(sort.Search(1<<30, func(distance int) bool {
			return runtime.FuncForPC(inside+direction*uintptr(distance)) == nil
		}))
	}
	return reach(^uintptr(0)) + 1, reach(1)
}

// ReleaseCrashes undoes CatchCrashes.
func ReleaseCrashes() { C.mpiguard_release_crashes() }

// DieAlone makes a crash end this rank only, for survivors to recover from.
func DieAlone(on bool) { C.mpiguard_die_alone(flag(on)) }

// RunEarlierHandler runs the handler that the crash's signal had before ours.
func RunEarlierHandler() { C.mpiguard_run_earlier_handler() }

// CFrame is a frame of a crashed thread.
type CFrame struct {
	PC, Offset   uintptr // Offset is within File
	Symbol, File string
}

// ReadCrash waits for a fatal signal, and returns it with the C frames that it hit.
// Signal 0 says that the library is about to end the job by itself.
func ReadCrash(pipe io.Reader) (syscall.Signal, []CFrame, error) {
	var crash C.mpiguard_crash
	if _, err := io.ReadFull(pipe, unsafe.Slice((*byte)(unsafe.Pointer(&crash)), unsafe.Sizeof(crash))); err != nil {
		return 0, nil, err
	}
	const handlerFrames = 2
	var frames []CFrame
	for _, pc := range crash.frames[min(handlerFrames, crash.depth):crash.depth] {
		if runtime.FuncForPC(uintptr(pc)) != nil {
			break
		}
		var symbol, file *C.char
		offset := C.mpiguard_locate(pc, &symbol, &file)
		frames = append(frames, CFrame{uintptr(pc), uintptr(offset), C.GoString(symbol), C.GoString(file)})
	}
	return syscall.Signal(crash.signal), frames, nil
}
