package harness

import (
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
)

// Die kills this process.
func Die() {
	Must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	time.Sleep(time.Hour)
}

// FailBy ends this rank in the way that how names.
func FailBy(how string, c *comm.Comm) {
	switch how {
	case "panic":
		panic("a bad cell")
	case "goroutine":
		go func() { panic("a bad cell") }()
	case "crash":
		foreign.Crash(syscall.SIGSEGV)
	case "log":
		log.Fatal("a bad cell")
	case "fatal":
		_ = comm.Send(c, []int{1}, -1, 0)
	case "abort":
		mpi.Abort(7, errors.New("a bad cell"))
	case "signal":
		Must(syscall.Kill(syscall.Getpid(), syscall.SIGTERM))
	case "kill":
		Die()
	}
	time.Sleep(time.Hour)
}

// Heartbeat keeps a goroutine busy with a timer for ever.
func Heartbeat() {
	for {
		time.Sleep(5 * time.Millisecond)
	}
}

func recoverFrom(fault func()) {
	defer func() { fmt.Printf("recovered: %v\n%s", recover(), debug.Stack()) }()
	fault()
}

// NeedSignals does what Go needs URG, SEGV and PIPE for.
func NeedSignals() {
	var spinning, done atomic.Bool
	go func() {
		spinning.Store(true)
		for !done.Load() {
		}
	}()
	for !spinning.Load() {
		runtime.Gosched()
	}
	runtime.GC() // Only a signal can stop that loop.
	done.Store(true)

	var nowhere *int
	recoverFrom(func() { *nowhere = 1 }) // at: nil

	reader, writer, err := os.Pipe()
	Must(errors.Join(err, reader.Close()))
	fmt.Println("wrote:", Second(writer.WriteString("lost")))
}

// SentinelOf finds the process that holds the rank's folder in /proc, or gives "".
func SentinelOf(rank int) string {
	for _, path := range Get(filepath.Glob("/proc/[0-9]*/comm")) {
		if name, _ := os.ReadFile(path); string(name) != "mpiguard-sentin\n" {
			continue
		}
		for _, fd := range Get(filepath.Glob(filepath.Dir(path) + "/fd/*")) {
			if held, _ := os.Readlink(fd); held == fmt.Sprint("/proc/", rank) {
				return filepath.Dir(path)
			}
		}
	}
	return ""
}

// LiveHeap returns the bytes that are in use after a collection.
func LiveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// ProcessorTime returns what this process has used.
func ProcessorTime() time.Duration {
	var used unix.Timespec
	Must(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used))
	return time.Duration(used.Nano())
}

// FewestAllocations returns the least that work allocates in a hundred tries. Go counts for the whole process, so the mean
// would include the background goroutines, and the waits of over 5 ms, which show themselves to hang reports.
func FewestAllocations(work func()) float64 {
	fewest := math.Inf(1)
	for range 100 {
		fewest = min(fewest, testing.AllocsPerRun(1, work))
	}
	return fewest
}
