package peer

import (
	"context"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Every wake-up of one rank can delay a collective of all. A timer of Go's wakes the scheduler and the
// monitor thread several times, and so does any system call that Go knows of. So background work is timed
// by a timerfd and raw calls. Its beats are the multiples of its period on the host's clock, so that the
// work of all goroutines, and of all ranks of a host, falls on the same moments.

// SlowBeat is the period of background work that is in no hurry.
const SlowBeat = 200 * time.Millisecond

// Every calls work once in each period, on a goroutine of its own, until stop is called. Stop waits for it.
func Every(period time.Duration, work func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		Repeat(ctx, period, period, func() bool { work(); return false })
	}()
	return func() { cancel(); <-stopped }
}

// Repeat calls step on each beat, until it is done or ctx ends. The period is early for a second, and late from then on.
func Repeat(ctx context.Context, early, late time.Duration, step func() (done bool)) {
	await := time.Sleep // This serves a process that has no descriptor left.
	if fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC); err == nil {
		timer := os.NewFile(uintptr(fd), "beat")
		defer func() { _ = timer.Close() }()
		defer context.AfterFunc(ctx, func() { _ = timer.SetReadDeadline(time.Unix(1, 0)) })()
		raw, _ := timer.SyscallConn() // It fails only for a nil file.
		await = func(period time.Duration) { awaitBeat(raw, period) }
	}
	for began, period := time.Now(), early; ; {
		await(period)
		if ctx.Err() != nil || step() {
			return
		}
		if time.Since(began) > time.Second {
			period = late
		}
	}
}

func awaitBeat(timer syscall.RawConn, period time.Duration) {
	next := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(ReadClock(unix.CLOCK_MONOTONIC).Truncate(period) + period))}
	_ = timer.Control(func(fd uintptr) {
		_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, fd, unix.TFD_TIMER_ABSTIME, uintptr(unsafe.Pointer(&next)), 0, 0, 0)
	})
	_ = timer.Read(func(fd uintptr) bool { // It fails only once the context has ended.
		var beats uint64
		_, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&beats)), unsafe.Sizeof(beats))
		return errno == 0
	})
}

// ReadClock reads one of the kernel's clocks, without waking Go's monitor thread.
func ReadClock(clock uintptr) time.Duration {
	var now unix.Timespec
	_, _, _ = unix.RawSyscall(unix.SYS_CLOCK_GETTIME, clock, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}
