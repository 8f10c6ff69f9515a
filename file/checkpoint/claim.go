package checkpoint

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/event"
	"github.com/mpiguard/mpiguard/internal/flight"
	"github.com/mpiguard/mpiguard/internal/report"
)

const (
	// claimName has no dot in front, so that emptying the folder with a * takes it too.
	claimName = "claim.mpiguard"
	// claimBytes is one sector, which a disk writes whole.
	claimBytes = 512
	// claimPatience lets the last process of a job that has just died go away.
	claimPatience = 2 * time.Second
)

// claim is the first rank's lock on a series' folder, and what that folder must remember beyond its generations.
type claim struct {
	path string
	file *os.File
	claimRecord
}

// claimRecord is the content of the claim's file, as JSON.
type claimRecord struct {
	// ID ties the hosts' copies to this folder.
	ID string
	// Begun is the highest number that a generation was given. The hosts that have it may be absent
	// from the next job, which must still not use the number again.
	Begun int64
	// HadGeneration says that the folder has held one.
	HadGeneration bool
	// OnHosts says that some host may have copies.
	OnHosts bool
	// Content is a checksum of the last complete generation.
	Content uint64
	Holder  holder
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
	const longest = 80 // The record must fit claimBytes.
	run, short := flight.RunOf(os.Getenv), func(text string) string { return fmt.Sprintf("%.*s", longest, text) }
	return holder{short(report.Host()), os.Getpid(), report.Rank(), short(os.Getenv("PMIX_NAMESPACE")), short(run.ID), run.Attempt}
}

// isKnownToBeDead matters on NFS and Lustre, whose servers keep the locks of a lost host for minutes.
func (h holder) isKnownToBeDead() bool {
	me := thisHolder()
	return h.Run != "" && h.Run == me.Run && h.Attempt < me.Attempt || h.Job != "" && h.Job == me.Job && slices.Contains(event.Dead(), h.Rank)
}

func takeClaim(folder string) (*claim, error) {
	c := &claim{path: filepath.Join(folder, claimName)}
	err := c.lock()
	for began := time.Now(); errors.Is(err, errhandler.ErrFileInUse) && time.Since(began) < claimPatience; err = c.lock() {
		if c.Holder.isKnownToBeDead() {
			return c, c.replace()
		}
		time.Sleep(claimPatience / 100)
	}
	return c, err
}

// lock opens the file, and reads its record even if another has the lock.
func (c *claim) lock() error {
	file, err := os.OpenFile(c.path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o666)
	if err != nil {
		return err
	}
	refusal := lockFile(file)
	data := make([]byte, claimBytes)
	_, _ = file.ReadAt(data, 0)
	if json.Unmarshal(data, &c.claimRecord) != nil {
		c.claimRecord = claimRecord{}
	}
	if isLockedByAnother(refusal) || !hasName(file, c.path) {
		_ = file.Close()
		return c.errInUse()
	}
	if refusal != nil {
		report.Warn(fmt.Sprintf("%q cannot be locked, so nothing keeps a second job out of that series: %v", c.path, refusal))
	}
	c.file = file
	return nil
}

func (c *claim) errInUse() error {
	return core.Refuse(errhandler.ErrFileInUse, "process %d on %q has the series open; if that is gone for certain, remove %q", c.Holder.Process, c.Holder.Host, c.path)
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
	if err := c.write(); err != nil {
		return err
	}
	return os.Rename(next, c.path)
}

// begin brings the record up to date with the folder, whose newest generation has that number, or zero.
func (c *claim) begin(newest int64) error {
	// A user who has removed every generation wants to start afresh.
	if c.ID == "" || c.HadGeneration && newest == 0 {
		c.claimRecord = claimRecord{ID: rand.Text()}
	}
	c.Begun, c.HadGeneration = max(c.Begun, newest), newest > 0
	if err := c.write(); err != nil {
		return err
	}
	return syncFolder(folderOf(c.path))
}

func (c *claim) write() error {
	c.Holder = thisHolder()
	data, err := json.Marshal(c.claimRecord)
	if err != nil {
		return err
	}
	data = append(data, bytes.Repeat([]byte{' '}, max(claimBytes-1-len(data), 0))...)
	if _, err := c.file.WriteAt(append(data, '\n'), 0); err != nil {
		return err
	}
	return c.file.Sync()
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
	return c.write()
}

// release ends the claim, which may be nil. Its record is needed only for the hosts' copies.
func (c *claim) release() {
	if c == nil {
		return
	}
	if c.ID != "" && !c.OnHosts && hasName(c.file, c.path) {
		_ = os.Remove(c.path)
	}
	_ = c.file.Close()
}
