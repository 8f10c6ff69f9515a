package native

// #include "crash.h"
import "C"

import (
	"io"
	"runtime"
	"syscall"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// CatchCrashes writes the first of signals that Go does not turn into a panic
// to pipe, for ReadCrash. It also ends the job after Go's runtime has crashed,
// with the first line that it has written to goOutput.
func CatchCrashes(signals []syscall.Signal, pipe, goOutput uintptr, prefix string) {
	C.mpiguard_catch_crashes(setOf(signals), C.int(pipe), C.int(goOutput), cString(prefix), (*C.mpiguard_endings)(launcher.Endings()))
}

// ReleaseCrashes undoes CatchCrashes.
func ReleaseCrashes() { C.mpiguard_release_crashes() }

// DieAlone makes a crash end this rank only, for survivors to recover from.
func DieAlone(on bool) { C.mpiguard_die_alone(flag(on)) }

// RunEarlierHandler runs the handler that the crash's signal had before ours.
func RunEarlierHandler() { C.mpiguard_run_earlier_handler() }

// ReadCrash waits for a fatal signal, and returns it with the C frames that it hit.
// Signal 0 says that the library is about to end the job by itself.
func ReadCrash(pipe io.Reader) (syscall.Signal, []CFrame, error) {
	var crash C.mpiguard_crash
	if _, err := io.ReadFull(pipe, unsafe.Slice((*byte)(unsafe.Pointer(&crash)), unsafe.Sizeof(crash))); err != nil {
		return 0, nil, err
	}
	var frames []CFrame
	for _, pc := range crash.frames[:crash.depth] {
		if runtime.FuncForPC(uintptr(pc)) != nil {
			break
		}
		frames = append(frames, Locate(uintptr(pc)))
	}
	return syscall.Signal(crash.signal), frames, nil
}
