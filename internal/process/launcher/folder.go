package launcher

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mpiguard/mpiguard/internal/process/deadline"
)

// This file gives orders to the rank's writer, the process of writer_linux.c that works in the report folder for it.

// WriterName is the writer's name among the processes.
const WriterName = "mpiguard-writer"

// ErrLate says that the folder has not answered in time. The work is still done once it does.
var ErrLate = errors.New("the folder does not answer")

var errNoWriter = errors.New("the process that writes for this rank is missing")

// orderKind is repeated in plan.h.
type orderKind uint32

const (
	createFile orderKind = iota
	createLink
	openRecord
	closeRecord
)

// longestPath is that of plan.h, without its zero.
const longestPath = 4095

var writer struct {
	// The lock covers one order and its answer.
	sync.Mutex
	// exchange sends an order and gives the errno of its answer. It is nil without a sentinel.
	exchange func(order []byte) (syscall.Errno, error)
	// late counts the orders that nobody waits for any more.
	late atomic.Int32
}

// CreateFile makes a new file, and any folders above it. It waits only briefly, and then returns [ErrLate].
func CreateFile(path string, data []byte) error {
	return within(deadline.Drain, func() error {
		err := sendOrder(createFile, path, data)
		if !errors.Is(err, errNoWriter) {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		return os.WriteFile(path, data, 0o666)
	})
}

// CreateLink makes a symbolic link, and waits as [CreateFile] does.
func CreateLink(target, path string) error {
	if len(target) > longestPath {
		return syscall.ENAMETOOLONG
	}
	return within(deadline.Drain, func() error {
		err := sendOrder(createLink, path, []byte(target))
		if errors.Is(err, errNoWriter) {
			return os.Symlink(target, path)
		}
		return err
	})
}

// OpenRecord has the rank's record appended to the file, and kept current there from now on.
func OpenRecord(path string) error {
	return within(deadline.Folder, func() error { return sendOrder(openRecord, path, nil) })
}

// CloseRecord has the record copied for the last time.
func CloseRecord() error {
	return within(deadline.Folder, func() error { return sendOrder(closeRecord, "/", nil) })
}

// within waits for work up to the limit, and then returns ErrLate while the work goes on.
// It does not wait at all behind work that is late already, so a stalled folder costs a rank one limit.
func within(limit time.Duration, work func() error) error {
	if writer.late.Load() > 0 {
		limit = 0
	}
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-time.After(limit):
		writer.late.Add(1)
		go func() { <-done; writer.late.Add(-1) }()
		return ErrLate
	}
}

func sendOrder(kind orderKind, path string, data []byte) error {
	path, err := filepath.Abs(path) // The writer has another working directory.
	if err != nil {
		return err
	}
	if len(path) > longestPath {
		return syscall.ENAMETOOLONG
	}
	order := binary.NativeEndian.AppendUint32(nil, uint32(kind))
	order = binary.NativeEndian.AppendUint32(order, uint32(len(path)))
	order = binary.NativeEndian.AppendUint64(order, uint64(len(data)))
	writer.Lock()
	defer writer.Unlock()
	if writer.exchange == nil {
		return errNoWriter
	}
	failure, err := writer.exchange(append(append(order, path...), data...))
	switch {
	case err != nil:
		return errNoWriter
	case failure == 0:
		return nil
	case kind == closeRecord:
		return failure
	}
	return &fs.PathError{Op: "create", Path: path, Err: failure}
}
