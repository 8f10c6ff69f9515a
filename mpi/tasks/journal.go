package tasks

import (
	"bufio"
	"bytes"
	"cmp"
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
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
)

// docs/formats.md describes the format. Version 2 keeps the header and the framing of
// version 1, so an old journal is carried forward without a byte of it being moved.
const (
	magic       = "MPIGTASK"
	version     = 2
	headerBytes = len(magic) + 4 + 8 + sha256.Size
	entryBytes  = 32
	// syncEvery bounds what the loss of rank 0's host takes with it.
	syncEvery = time.Second
	// longestCopied is the most that waits in memory to be written.
	longestCopied = 64 << 10
)

type header struct {
	Magic   [len(magic)]byte
	Version uint32
	// These describe the inputs of version 1's entries, and are zero in a journal that has none.
	OldTasks  uint64
	OldDigest digest
}

// kind says what an entry tells. A number below these is the index of a task, whose result version 1 has stored.
type kind uint64

// The body of each starts with the ID of a task, or for the last two with that of a function.
const (
	kindResult kind = 1<<63 + iota
	kindStarted
	kindEnded     // the task has ended without a result
	kindDied      // its rank has died under it, and the job has gone on
	kindAmbiguous // closures of one name have had its input, so no result of it is ever reused
	kindBegun     // a Map has begun
	kindClaimed   // version 1's entries belong to this function
)

// entry is followed by its body.
type entry struct {
	Kind              kind
	Length            uint64
	Rank, Tries       uint32
	BodySum, EntrySum uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// journal is the file. It knows nothing of what the entries mean.
type journal struct {
	header
	file   *os.File
	synced time.Time
	// unwritten lets a task's result and the next one's start share a write.
	unwritten []byte
	// failure is the first write's that has failed, after which nothing is written.
	failure error
}

// openJournal gives visit each entry that is there, and with it the ownership of the body.
func openJournal(path string, visit func(entry, []byte)) (*journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	j := &journal{file: file, synced: time.Now()}
	if err := j.load(visit); err != nil {
		_ = file.Close()
		return nil, err
	}
	return j, nil
}

func (j *journal) load(visit func(entry, []byte)) error {
	info, err := j.lock()
	if err != nil {
		return err
	}
	data, found := bufio.NewReader(j.file), make([]byte, min(int64(headerBytes), info.Size()))
	if _, err := io.ReadFull(data, found); err != nil {
		return err
	}
	if err := checkHeader(found); err != nil {
		return err
	}
	if len(found) < headerBytes {
		j.header = header{Magic: [len(magic)]byte([]byte(magic)), Version: version}
		j.unwritten, _ = binary.Append(nil, binary.LittleEndian, j.header)
		return cmp.Or(j.file.Truncate(0), j.flush())
	}
	_, _ = binary.Decode(found, binary.LittleEndian, &j.header)
	unread, err := j.readEntries(data, info.Size()-int64(headerBytes), visit)
	if err == nil && j.Version != version {
		err = raiseVersion(j.file.Name())
	}
	if err != nil {
		return err
	}
	return j.file.Truncate(info.Size() - unread)
}

func (j *journal) lock() (os.FileInfo, error) {
	refusal := unix.Flock(int(j.file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	info, err := j.file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, core.Refuse(errhandler.ErrBadFile, "the journal is not a regular file")
	case errors.Is(refusal, unix.EWOULDBLOCK):
		return nil, core.Refuse(errhandler.ErrFileInUse, "another Map is using the journal")
	case refusal != nil:
		report.Warn(fmt.Sprintf("the journal %q cannot be locked, so another job that uses it would go unnoticed: %v", j.file.Name(), refusal))
	}
	return info, nil
}

// checkHeader refuses another kind of file, or a newer version. It accepts a header that a death has cut short.
func checkHeader(found []byte) error {
	if !bytes.HasPrefix([]byte(magic), found[:min(len(found), len(magic))]) {
		return core.Refuse(errhandler.ErrBadFile, "it is no journal, but another kind of file")
	}
	var number [4]byte
	copy(number[:], found[min(len(found), len(magic)):])
	stored := binary.LittleEndian.Uint32(number[:])
	if len(found) > len(magic) && (stored < 1 || stored > version) {
		return core.Refuse(errhandler.ErrBadFile, "the journal has format version %d, and this program reads up to %d", stored, version)
	}
	return nil
}

// raiseVersion changes one byte, so a death leaves a whole journal of either version.
// It needs a descriptor of its own, since the journal's can only append.
func raiseVersion(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte{version}, int64(len(magic)))
	return cmp.Or(err, file.Sync(), file.Close())
}

func (j *journal) isValid(e entry) bool {
	return uint64(e.Kind) < j.OldTasks && e.Kind < kindResult || e.Kind >= kindResult && e.Length >= sha256.Size
}

// readEntries visits each whole entry, and returns the length of a torn end. It skips damaged bytes, which only means that some tasks are done again.
func (j *journal) readEntries(data *bufio.Reader, left int64, visit func(entry, []byte)) (unread int64, err error) {
	var skipped int64
	for left >= entryBytes {
		head, err := data.Peek(entryBytes)
		if err != nil {
			return 0, err
		}
		var e entry
		_, _ = binary.Decode(head, binary.LittleEndian, &e)
		if crc32.Checksum(head[:entryBytes-4], castagnoli) != e.EntrySum || !j.isValid(e) {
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
		left -= int64(len(record))
		if crc32.Checksum(record[entryBytes:], castagnoli) != e.BodySum {
			skipped, unread = skipped+int64(len(record)), unread+int64(len(record))
			continue
		}
		unread = 0
		visit(e, record[entryBytes:])
	}
	if skipped > unread {
		report.Warn(fmt.Sprintf("%d bytes within the journal of tasks.Map are damaged, and any results in them are lost", skipped-unread))
	}
	return unread + left, nil
}

// append adds an entry, which outlives the process once flush has returned. That also reports any failure.
func (j *journal) append(e entry, id digest, rest []byte) {
	e.Length, e.BodySum = uint64(len(id)+len(rest)), crc32.Update(crc32.Checksum(id[:], castagnoli), castagnoli, rest)
	start := len(j.unwritten)
	j.unwritten, _ = binary.Append(j.unwritten, binary.LittleEndian, e)
	head := j.unwritten[start:]
	binary.LittleEndian.PutUint32(head[entryBytes-4:], crc32.Checksum(head[:entryBytes-4], castagnoli))
	j.unwritten = append(j.unwritten, id[:]...)
	if len(j.unwritten)+len(rest) <= longestCopied {
		j.unwritten = append(j.unwritten, rest...)
		return
	}
	j.write(rest)
}

// write stores what is unwritten, and then more.
func (j *journal) write(more []byte) {
	for _, data := range [][]byte{j.unwritten, more} {
		if j.failure == nil && len(data) > 0 {
			_, j.failure = j.file.Write(data)
		}
	}
	j.unwritten = j.unwritten[:0]
}

func (j *journal) flush() error {
	if time.Since(j.synced) >= syncEvery {
		return j.sync()
	}
	j.write(nil)
	return j.failure
}

func (j *journal) sync() error {
	j.write(nil)
	j.failure, j.synced = cmp.Or(j.failure, j.file.Sync()), time.Now()
	return j.failure
}

// close runs after the last order has gone out, so a failure can only be a warning.
func (j *journal) close() {
	if err := errors.Join(j.sync(), j.file.Close()); err != nil {
		report.Warn("the journal of tasks.Map may lack its last entries: " + err.Error())
	}
}
