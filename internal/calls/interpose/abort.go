package interpose

// #include "interpose.h"
import "C"

import (
	"io"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/process/deadline"
)

// Abort is a call of MPI_Abort by foreign code.
type Abort struct {
	Code  int
	Site  Site
	Stack []uintptr
}

// WatchAborts hands the first foreign MPI_Abort to end, which must end the job. The caller waits meanwhile.
func WatchAborts(end func(Abort)) (stop func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		var call C.mpiguard_abort_call
		_, err := io.ReadFull(reader, unsafe.Slice((*byte)(unsafe.Pointer(&call)), unsafe.Sizeof(call)))
		if err == nil {
			end(Abort{int(call.code), callerOfAbort(stackOf(call.c_frames[:])), stackOf(call.go_frames[:])})
		}
	}()
	sharedInt(&C.mpiguard_abort_wait).Store(int32((deadline.Abort + deadline.Unwind).Milliseconds()))
	sharedInt(&C.mpiguard_abort_pipe).Store(int32(writer.Fd()))
	return func() {
		if sharedInt(&C.mpiguard_abort_pipe).Swap(-1) >= 0 { // Otherwise a caller has the pipe, and the job is ending.
			_ = writer.Close()
		}
		<-done
		sharedInt(&C.mpiguard_abort_wait).Store(0)
		_ = reader.Close()
	}, nil
}

// callerOfAbort looks past our own frames, and those of Fortran's binding.
func callerOfAbort(frames []uintptr) Site {
	isMPIs := func(address uintptr) bool {
		site := SiteOf(address)
		return site.isBinding || strings.HasPrefix(site.Function, "mpiguard_") || strings.HasSuffix(site.Function, "MPI_Abort")
	}
	return SiteOf(slices.DeleteFunc(frames, isMPIs)[0])
}
