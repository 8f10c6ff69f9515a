package checkpoint

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/event"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

const (
	// claimName has no dot in front, so that emptying the folder with a * takes it too.
	claimName = "claim.mpiguard"
	// lockName holds nothing but the holder, so a user who removes a stale lock loses nothing.
	lockName = "lock.mpiguard"
	// claimBytes is one sector, which a disk writes whole.
	claimBytes = 512
	// claimWait lets the last process of a job that has just died go away.
	claimWait = 2 * time.Second
)

// claim is the first rank's lock on a series' folder, and what that folder must remember beyond its generations.
type claim struct {
	// path, file and holder are the lock's.
	path   string
	file   *os.File
	holder holder

	recordPath string
	claimRecord
}

// claimRecord is the content of the file claimName, as JSON. It is stored data.
type claimRecord struct {
	// ID ties the hosts' copies to this folder.
	ID string
	// Begun is the highest number that a generation was given. The hosts that have it may be absent
	// from the next job, which must still not use the number again.
	Begun int64
	// InFolder is the folder's newest generation, whole or not, or zero. The hosts' copies count only while the folder has it
	// or a later one. It is written after a commit, so a death in between leaves it too low, which discards nothing.
	InFolder int64
	// OnHostsAlone is the last complete generation if that has not reached the folder, or else zero.
	OnHostsAlone int64
	// OnHosts says that some host may have copies.
	OnHosts bool
	// Content is a checksum of the last complete generation.
	Content uint64
}

// holder is the rank that has made a claim.
type holder struct {
	Host          string
	Process, Rank int
	// Job is the launcher's name for it, and Run and Attempt are those of mpiguard run.
	Job, Run string
	Attempt  int
}

func thisHolder() holder {
	const longest = 80 // The holder must fit claimBytes.
	run, short := flight.RunOf(os.Getenv), func(text string) string { return fmt.Sprintf("%.*s", longest, text) }
	return holder{short(report.Host()), os.Getpid(), whoami.Rank(), short(os.Getenv("PMIX_NAMESPACE")), short(run.ID), run.Attempt}
}

// isKnownToBeDead tells whether the holder belongs to an earlier attempt of this mpiguard run, or is a dead rank of this job.
// Its lock may still be there, since the servers of NFS and Lustre keep those of a lost host for minutes.
func (h holder) isKnownToBeDead() bool {
	me := thisHolder()
	return h.Run != "" && h.Run == me.Run && h.Attempt < me.Attempt || h.Job != "" && h.Job == me.Job && slices.Contains(event.Dead(), h.Rank)
}

// takeClaim locks the folder. It waits briefly for another holder, and replaces one that is known to be dead.
func takeClaim(folder string) (*claim, error) {
	c := &claim{path: filepath.Join(folder, lockName), recordPath: filepath.Join(folder, claimName)}
	err := c.lock()
	for began := time.Now(); errors.Is(err, errhandler.ErrFileInUse) && time.Since(began) < claimWait; err = c.lock() {
		if c.holder.isKnownToBeDead() {
			return c, c.replace()
		}
		time.Sleep(claimWait / 100)
	}
	return c, err
}

// lock opens the file, and reads its holder even if another has the lock.
func (c *claim) lock() error {
	file, err := openOrCreate(c.path)
	if err != nil {
		return err
	}
	refusal := lockFile(file)
	c.holder, _ = readSector[holder](file) // It only serves to name the holder, or to know that it is dead.
	if isLockedByAnother(refusal) || !hasName(file, c.path) {
		_ = file.Close()
		return core.Refuse(errhandler.ErrFileInUse, "process %d on %q has the series open; if that is gone for certain, remove %q", c.holder.Process, c.holder.Host, c.path)
	}
	if refusal != nil {
		report.Warn(fmt.Sprintf("%q cannot be locked, so nothing keeps a second job out of that series: %v", c.path, refusal))
	}
	c.file = file
	return writeSector(file, thisHolder())
}

// replace takes the claim from a dead holder, whose lock stays on the old file.
func (c *claim) replace() (err error) {
	next := c.path + partialSuffix
	removeLeftover(next)
	c.file, err = os.OpenFile(next, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_ = lockFile(c.file) // Nobody else has it open.
	if err := writeSector(c.file, thisHolder()); err != nil {
		return err
	}
	return os.Rename(next, c.path)
}

// begin reads the record and brings it up to date with the folder, whose newest generation has that number, or zero.
// It returns the later one that it has missed there, or zero.
func (c *claim) begin(newest int64) (wentBackFrom int64, err error) {
	file, err := openOrCreate(c.recordPath)
	if err != nil {
		return 0, err
	}
	record, err := readSector[claimRecord](file)
	if err := cmp.Or(err, file.Close()); err != nil {
		return 0, err
	}
	// A user who has removed the newest generations wants to go back, or to start afresh.
	if newest < record.InFolder {
		wentBackFrom = record.InFolder
	}
	if record.ID == "" || wentBackFrom != 0 {
		record = claimRecord{ID: rand.Text()}
	}
	c.claimRecord = record
	c.Begun, c.InFolder = max(c.Begun, newest), newest
	if err := c.write(); err != nil {
		return 0, err
	}
	return wentBackFrom, syncFolderOf(c.path)
}

func openOrCreate(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o666)
}

func (c *claim) write() error {
	file, err := openOrCreate(c.recordPath)
	if err != nil {
		return err
	}
	return cmp.Or(writeSector(file, c.claimRecord), file.Close())
}

// readSector returns the zero value for a file that is empty or damaged.
func readSector[T holder | claimRecord](file *os.File) (T, error) {
	var content, none T
	data, err := io.ReadAll(io.NewSectionReader(file, 0, claimBytes))
	if json.Unmarshal(data, &content) != nil {
		content = none
	}
	return content, err
}

func writeSector[T holder | claimRecord](file *os.File, content T) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	data = append(data, bytes.Repeat([]byte{' '}, max(claimBytes-1-len(data), 0))...)
	if _, err := file.WriteAt(append(data, '\n'), 0); err != nil {
		return err
	}
	return file.Sync()
}

// renew writes the record, unless another job has the folder by now.
func (c *claim) renew() error {
	if hasName(c.file, c.path) {
		return c.write()
	}
	file, err := os.OpenFile(c.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) || err == nil && isLockedByAnother(lockFile(file)) {
		_ = file.Close()
		return core.Refuse(errhandler.ErrFileInUse, "another job has taken the series over")
	}
	if err != nil {
		return err
	}
	_ = c.file.Close()
	c.file = file
	if err := writeSector(file, thisHolder()); err != nil {
		return err
	}
	return c.write()
}

// release ends the claim, which may be nil. Its record is needed only for the hosts' copies.
func (c *claim) release() {
	if c == nil || c.file == nil {
		return
	}
	if hasName(c.file, c.path) {
		if c.ID != "" && !c.OnHosts {
			_ = os.Remove(c.recordPath)
		}
		_ = os.Remove(c.path)
	}
	_ = c.file.Close()
}
