package tasks

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/report"
)

// docs/tasks.md describes the format.
const (
	magic       = "MPIGTASK"
	version     = 1
	headerBytes = len(magic) + 4 + 8 + sha256.Size
	entryBytes  = 32
	// syncEvery bounds what the loss of rank 0's host takes with it.
	syncEvery = time.Second
)

// entry is followed by its value.
type entry struct {
	Task, Length       uint64
	Rank, Tries        uint32
	ValueSum, EntrySum uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// journal does nothing if it is nil.
type journal struct {
	file   *os.File
	synced time.Time
	record []byte
}

// openJournal gives restore each entry that is there.
func openJournal(path string, digest [sha256.Size]byte, tasks int, restore func(entry, []byte) error) (*journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	header := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32([]byte(magic), version), uint64(tasks))
	j := &journal{file: file, synced: time.Now()}
	if err := j.resume(append(header, digest[:]...), tasks, restore); err != nil {
		_ = file.Close()
		return nil, err
	}
	return j, nil
}

func (j *journal) resume(header []byte, tasks int, restore func(entry, []byte) error) error {
	if errors.Is(unix.Flock(int(j.file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) { // Not every file system has locks.
		return core.Refuse(errhandler.ErrFileInUse, "another Map is using the journal")
	}
	info, err := j.file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return core.Refuse(errhandler.ErrBadFile, "the journal is not a regular file")
	}
	data, found := bufio.NewReader(j.file), make([]byte, min(int64(headerBytes), info.Size()))
	if _, err := io.ReadFull(data, found); err != nil {
		return err
	}
	if !bytes.HasPrefix(header, found) {
		return explain(found)
	}
	if len(found) < headerBytes {
		_, err := j.file.Write(header[len(found):])
		return err
	}
	unread, err := readEntries(data, info.Size()-int64(headerBytes), tasks, restore)
	if err != nil {
		return err
	}
	return j.file.Truncate(info.Size() - unread)
}

// explain says why a header is not the expected one.
func explain(found []byte) error {
	rest, ours := bytes.CutPrefix(found, []byte(magic))
	switch {
	case !ours || len(rest) < 4:
		return core.Refuse(errhandler.ErrBadFile, "it is no journal, but another kind of file")
	case binary.LittleEndian.Uint32(rest) != version:
		return core.Refuse(errhandler.ErrBadFile, "the journal has format version %d, and this program reads %d", binary.LittleEndian.Uint32(rest), version)
	}
	return core.Refuse(errhandler.ErrNotSame, "the journal is for other inputs; remove it, or name another")
}

// readEntries returns the bytes of a torn end. Damage costs only the doing of some tasks again.
func readEntries(data *bufio.Reader, left int64, tasks int, restore func(entry, []byte) error) (unread int64, err error) {
	var skipped int64
	for left >= entryBytes {
		head, err := data.Peek(entryBytes)
		if err != nil {
			return 0, err
		}
		var e entry
		_, _ = binary.Decode(head, binary.LittleEndian, &e)
		if crc32.Checksum(head[:entryBytes-4], castagnoli) != e.EntrySum || e.Task >= uint64(tasks) {
			_, _ = data.Discard(1) // The next entry may start anywhere.
			left, skipped, unread = left-1, skipped+1, unread+1
			continue
		}
		if e.Length > uint64(left-entryBytes) {
			break
		}
		record := make([]byte, entryBytes+e.Length)
		if _, err := io.ReadFull(data, record); err != nil {
			return 0, err
		}
		call.NoteProgress()
		if left -= int64(len(record)); crc32.Checksum(record[entryBytes:], castagnoli) != e.ValueSum {
			skipped, unread = skipped+int64(len(record)), unread+int64(len(record))
			continue
		}
		if unread = 0; restore(e, record[entryBytes:]) != nil {
			return 0, core.Refuse(errhandler.ErrType, "the journal holds results of another type; remove it, or name another")
		}
	}
	if skipped > unread {
		report.Warn(fmt.Sprintf("%d bytes within the journal of tasks.Map are damaged, so their tasks are done again", skipped-unread))
	}
	return unread + left, nil
}

// add writes at once, so that an entry outlives the process.
func (j *journal) add(e entry, value []byte) error {
	if j == nil {
		return nil
	}
	e.Length, e.ValueSum = uint64(len(value)), crc32.Checksum(value, castagnoli)
	j.record, _ = binary.Append(j.record[:0], binary.LittleEndian, e)
	binary.LittleEndian.PutUint32(j.record[entryBytes-4:], crc32.Checksum(j.record[:entryBytes-4], castagnoli))
	j.record = append(j.record, value...)
	if _, err := j.file.Write(j.record); err != nil {
		return err
	}
	core.NoteSaved()
	if time.Since(j.synced) < syncEvery {
		return nil
	}
	return j.sync()
}

func (j *journal) sync() error {
	if j == nil {
		return nil
	}
	defer func() { j.synced = time.Now() }()
	return j.file.Sync()
}

// close comes after the last order, so it can only warn.
func (j *journal) close() {
	if j == nil {
		return
	}
	if err := errors.Join(j.sync(), j.file.Close()); err != nil {
		report.Warn("the journal of tasks.Map may lack its last entries: " + err.Error())
	}
}
