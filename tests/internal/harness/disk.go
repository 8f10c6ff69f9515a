package harness

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A slow disk is a seccomp filter, which catches Go's system calls as well as the library's. The test's
// process does the delaying: a goroutine of the rank would keep it from being alone, and so prevent every proof.

// UseSlowDisk has this rank's calls on files wait for the test, which must be in RunOnSlowDisk.
func UseSlowDisk() {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for _, number := range []uint32{unix.SYS_PREAD64, unix.SYS_PWRITE64, unix.SYS_PREADV, unix.SYS_PWRITEV, unix.SYS_FSYNC, unix.SYS_SYNC_FILE_RANGE, unix.SYS_CLOSE} {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: number, Jf: 1}, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	Must(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	const onAllThreads = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, onAllThreads|unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	if errno != 0 {
		panic(errno)
	}
	fmt.Printf("process %d has its disk at descriptor %d.\n", os.Getpid(), listener)
}

// DiskCall is a system call, laid out as the kernel's struct seccomp_notif.
type DiskCall struct {
	id        uint64
	thread, _ uint32
	Number, _ uint32
	_         uint64
	Arguments [6]uint64
}

// Moves returns the bytes of a read or write, and 0 for any other call.
func (c *DiskCall) Moves() (bytes int) {
	switch c.Number {
	case unix.SYS_PREAD64, unix.SYS_PWRITE64:
		return int(c.Arguments[2])
	case unix.SYS_PREADV, unix.SYS_PWRITEV:
		parts := make([]unix.RemoteIovec, c.Arguments[2])
		size := len(parts) * unix.SizeofIovec
		here := []unix.Iovec{{Base: (*byte)(unsafe.Pointer(unsafe.SliceData(parts))), Len: uint64(size)}}
		_, _ = unix.ProcessVMReadv(int(c.thread), here, []unix.RemoteIovec{{Base: uintptr(c.Arguments[1]), Len: size}}, 0)
		for _, part := range parts {
			bytes += part.Len
		}
	}
	return bytes
}

// RunOnSlowDisk gives the program a folder as its last argument, and delays the calls on the files
// there of the one rank that calls UseSlowDisk. It also returns the sum of the delays.
func RunOnSlowDisk(t *testing.T, ranks int, p Program, delay func(*DiskCall) time.Duration, env ...string) (ended Result, total time.Duration) {
	folder := t.TempDir()
	j := Start(t, ranks, p.With(folder), env...)
	match := j.Await(`process (\d+) has its disk at descriptor (\d+)\.`)
	process := Get(unix.PidfdOpen(Get(strconv.Atoi(match[1])), 0))
	listener := Get(unix.PidfdGetfd(process, Get(strconv.Atoi(match[2])), 0))
	defer func() { require.NoError(t, errors.Join(unix.Close(listener), unix.Close(process))) }()
	for {
		events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}, {Fd: int32(process), Events: unix.POLLIN}}
		_, _ = unix.Poll(events, -1)
		if events[1].Revents != 0 {
			return j.Wait(), total
		}
		var c DiskCall
		if events[0].Revents&unix.POLLIN == 0 || control(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &c) != 0 {
			continue // A signal has come between.
		}
		path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", c.thread, int32(c.Arguments[0])))
		if strings.HasPrefix(path, folder) {
			pause := delay(&c)
			time.Sleep(pause)
			total += pause
		}
		_ = control(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &diskAnswer{id: c.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
	}
}

// diskAnswer is the kernel's struct seccomp_notif_resp.
type diskAnswer struct {
	id, _    uint64
	_, flags uint32
}

func control[T DiskCall | diskAnswer](listener int, request uintptr, data *T) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), request, uintptr(unsafe.Pointer(data)))
	return errno
}

// At the disk's rate, so many bytes take longer than the jobs' hang_timeout.
const (
	SteadyBytes   = 12 << 20
	SteadyTime    = 3 * time.Second
	SteadyTimeout = "MPIGUARD_HANG_TIMEOUT=2s"
)

// SlowTransfers delays reads and writes until they have taken SteadyTime.
func SlowTransfers() func(*DiskCall) time.Duration {
	left := SteadyBytes
	return func(c *DiskCall) time.Duration {
		bytes := min(c.Moves(), left)
		left -= bytes
		return SteadyTime * time.Duration(bytes) / SteadyBytes
	}
}
