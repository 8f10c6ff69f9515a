package interpose

// #include "interpose.h"
import "C"

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Logged is a foreign call in the log. Its times are those of [Now], and End is 0 until it returns.
type Logged struct {
	Step
	// Request is the first that a wait is given. Its ID is zero if there is none that we know.
	Request Step
	// Symbol is the call's whole name, and Code is different for each. Thread stands for the one that has made it.
	Symbol     string
	Code       uint32
	Thread     uintptr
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
func LogCount() uint64 { return sharedUint64(&C.mpiguard_log_count).Load() }

// TakeLogged gives a call to its one reader. It fails for one that is being written, or that a later one has put into a [Sum].
func TakeLogged(number uint64) (logged Logged, there bool) {
	var c C.mpiguard_logged
	if C.mpiguard_log_take(C.uint64_t(number), &c) == 0 {
		return logged, false
	}
	return loggedOf(&c), true
}

// EndOfLogged returns when a call that was taken with no End has ended, or 0.
func EndOfLogged(number uint64) time.Duration {
	return time.Duration(C.mpiguard_log_end_of(C.uint64_t(number)))
}

var symbols = sync.OnceValue(func() (symbols []string) {
	for _, name := range names() {
		symbols = append(symbols, "MPI_"+name)
	}
	return symbols
})

func loggedOf(c *C.mpiguard_logged) Logged {
	logged := Logged{
		Step: stepOf(&c.step), Symbol: symbols()[c.step.row], Code: uint32(c.step.row), Thread: uintptr(c.thread), Start: time.Duration(c.start), End: time.Duration(c.end),
	}
	if c.request.object != nil {
		logged.Request = stepOf(&c.request)
	}
	for i, address := range c.frames {
		logged.Stack[i] = uintptr(address)
	}
	return logged
}

// Sum stands for calls that have left the log before they were taken.
type Sum struct {
	// First is the earliest. The others are from the same place, unless Mixed is set.
	First        Logged
	Mixed        bool
	Count, Bytes int64
	// Time is their lengths together, and End that of the last.
	Time, End time.Duration
}

// TakeSums removes as many sums as there are now, since busy code keeps adding more.
func TakeSums(visit func(*Sum)) {
	for range sharedInt(&C.mpiguard_sums_used).Load() {
		var c C.mpiguard_sum
		if C.mpiguard_take_sum(&c) != 0 {
			visit(&Sum{loggedOf(&c.first), c.mixed != 0, int64(c.count), int64(c.bytes), time.Duration(c.time), time.Duration(c.end)})
		}
	}
}

// StartLog has foreign calls logged from now on. It calls fetch whenever the log
// has changed, with at least pause in between, and costs nothing while it does not.
func StartLog(pause time.Duration, fetch func()) (stop func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	asleep := sharedInt(&C.mpiguard_log_asleep)
	asleep.Store(1)
	sharedInt(&C.mpiguard_log_pipe).Store(int32(writer.Fd()))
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
		sharedInt(&C.mpiguard_log_pipe).Store(-1)
		_ = reader.SetReadDeadline(time.Now())
	}, nil
}

// logPipe stays open for good, since a thread may be about to write to it.
var logPipe [2]*os.File
