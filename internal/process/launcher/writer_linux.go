package launcher

// #include "plan.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// RecordBytes is the size of [Record].
const RecordBytes = C.MPIGUARD_RECORD

// Record returns the memory that the writer copies to the file, even after the rank's death. No file backs it, so a store never waits.
func Record() unsafe.Pointer { return unsafe.Pointer(&plan().record) }

// WriterState returns a number that grows while the writer keeps up, and why it has stopped copying the record, if it has.
func WriterState() (rounds uint32, failure error) {
	code := syscall.Errno(plan().record_failure)
	switch code {
	case 0:
	case unix.ENODATA:
		failure = errors.New("its file has been cut short or overwritten")
	default:
		failure = code
	}
	return uint32(plan().writer_rounds), failure
}

// connectWriter takes the rank's end of the socket for orders.
func connectWriter(fd int) {
	_ = unix.SetNonblock(fd, true) // A goroutine that waits for an answer then holds no thread.
	socket := os.NewFile(uintptr(fd), "writer")
	writer.Lock()
	defer writer.Unlock()
	writer.exchange = func(order []byte) (syscall.Errno, error) {
		if err := sendQuietly(socket, order); err != nil {
			return 0, err
		}
		var answer [4]byte
		_, err := io.ReadFull(socket, answer[:])
		return syscall.Errno(binary.NativeEndian.Uint32(answer[:])), err
	}
}

// sendQuietly raises no SIGPIPE, for which a library may have a handler that ends the job.
func sendQuietly(socket *os.File, data []byte) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Write(func(fd uintptr) (done bool) {
		for failure = nil; len(data) > 0 && failure == nil; {
			var sent int
			sent, failure = unix.SendmsgN(int(fd), data, nil, nil, unix.MSG_NOSIGNAL)
			data = data[sent:]
		}
		return !errors.Is(failure, unix.EAGAIN)
	})
	return errors.Join(err, failure)
}
