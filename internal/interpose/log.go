package interpose

// #include "interpose.h"
import "C"

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Logged is a foreign call in the log. Its times are those of [Now], and End is 0 until it returns.
type Logged struct {
	Step
	// Request is the first that a wait is given. Its ID is zero if there is none that we know.
	Request    Step
	Start, End time.Duration
	Stack      [C.MPIGUARD_LOG_FRAMES]uintptr
}

// LogLength is how many calls the log keeps.
const LogLength = C.MPIGUARD_LOG

// Now reads the log's clock.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // Every Linux has it.
	return time.Duration(now.Nano())
}

// LogCount returns the number of the last call, from 1.
func LogCount() uint64 { return doubleWord(&C.mpiguard_log_count).Load() }

// ReadLog fails for a call that is being written, or that a later one has replaced.
func ReadLog(number uint64) (logged Logged, there bool) {
	var c C.mpiguard_logged
	if C.mpiguard_log_read(C.uint64_t(number), &c) == 0 {
		return logged, false
	}
	logged = Logged{Step: stepOf(&c.step), Start: time.Duration(c.start), End: time.Duration(c.end)}
	if c.request.object != nil {
		logged.Request = stepOf(&c.request)
	}
	for i, address := range c.frames {
		logged.Stack[i] = uintptr(address)
	}
	return logged, true
}

// StartLog has foreign calls logged from now on. It calls fetch whenever the log
// has changed, with at least pause in between, and costs nothing while it does not.
func StartLog(pause time.Duration, fetch func()) (stop func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	asleep := word(&C.mpiguard_log_asleep)
	asleep.Store(1)
	word(&C.mpiguard_log_pipe).Store(int32(writer.Fd()))
	logPipe = [...]*os.File{reader, writer}
	go func() {
		for news := []byte{0}; ; time.Sleep(pause) {
			if _, err := reader.Read(news); err != nil {
				return
			}
			asleep.Store(1)
			fetch()
		}
	}()
	return func() {
		word(&C.mpiguard_log_pipe).Store(-1)
		_ = reader.SetReadDeadline(time.Now())
	}, nil
}

// logPipe stays open for good, since a thread may be about to write to it.
var logPipe [2]*os.File
