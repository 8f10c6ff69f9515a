package native

// #include "lookout.h"
import "C"

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// LookOut looks at each interval for a message with the tag, and under ULFM for new deaths, and calls
// found if there is either. It receives nothing. The looks are one long call of C, so each wakes
// one thread once, where a timer and a call from Go wake Go's scheduler and monitor some six times.
func LookOut(comm Handle, tag int, interval time.Duration, found func()) (stop func(), err error) {
	var deathsIn Handle // It stays zero without ULFM.
	switch {
	case !ULFM():
	case !threadsTakeTurns(Library{}):
		return nil, errors.New("only polls from Go can stay out of an agreement")
	case peerlist.Foreign() != nil:
		deathsIn = World()
	default:
		deathsIn = comm
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	news := os.NewFile(uintptr(ends[0]), "lookout")
	var running sync.WaitGroup
	running.Go(func() {
		C.mpiguard_look_out(comm.c(), C.int(tag), deathsIn.c(), C.int64_t(interval), C.int(ends[1]))
	})
	running.Go(func() {
		for bytes := make([]byte, 64); ; found() {
			if _, err := news.Read(bytes); err != nil {
				return
			}
		}
	})
	return func() {
		_ = unix.Shutdown(ends[0], unix.SHUT_RDWR) // Closing would not do, since a fork made by C code may hold it open.
		running.Wait()
		_, _ = news.Close(), unix.Close(ends[1])
	}, nil
}
