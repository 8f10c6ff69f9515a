package file

import (
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
)

// fileID is what one rank can tell of the file that it has opened. Texts are there as hashes.
type fileID struct {
	// Kernel stands for the running system, within which a device's number has a meaning.
	Kernel, Device, Inode uint64
	// Path has no symbolic links.
	Path uint64
	Size int64
	// Regular is false for a device, and HostOnly says that no other host can have the file as its own.
	Regular, HostOnly bool
}

// hostOnlySystems are the file systems on a host's own disks or memory.
var hostOnlySystems = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
}

var kernelID = sync.OnceValue(func() uint64 {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return hashOf(report.Host())
	}
	return hashOf(string(boot))
})

func hashOf(text string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text))
	return hash.Sum64()
}

// identify describes an open file. Sync is a flag of statx: a size that need not be current saves a parallel file system a request to its servers.
func identify(file *os.File, absolute string, sync int) (fileID, error) {
	stat, err := statOf(int(file.Fd()), sync)
	if err != nil {
		return fileID{}, err
	}
	path, err := os.Readlink(native.DescriptorPath(file.Fd()))
	if err != nil {
		path = absolute
	}
	var system unix.Statfs_t
	_ = unix.Fstatfs(int(file.Fd()), &system) // An unknown system may be shared.
	return fileID{
		Kernel: kernelID(), Device: stat.Dev, Inode: stat.Ino, Path: hashOf(path), Size: stat.Size,
		Regular: stat.Mode&unix.S_IFMT == unix.S_IFREG, HostOnly: slices.Contains(hostOnlySystems, uint32(system.Type)),
	}, nil
}

// statOf falls back on fstat, for a kernel or a container without statx.
func statOf(fd, sync int) (stat unix.Stat_t, err error) {
	var x unix.Statx_t
	if sync == unix.AT_STATX_SYNC_AS_STAT || unix.Statx(fd, "", unix.AT_EMPTY_PATH|sync, unix.STATX_TYPE|unix.STATX_INO, &x) != nil {
		err = unix.Fstat(fd, &stat)
		return stat, err
	}
	return unix.Stat_t{Dev: unix.Mkdev(x.Dev_major, x.Dev_minor), Ino: x.Ino, Mode: uint32(x.Mode), Size: int64(x.Size)}, nil
}

type sameness int

const (
	sameFile sameness = iota
	otherFile
	unknownFile
)

func (id fileID) compare(first fileID, readOnly bool) sameness {
	samePath, separate := id.Path == first.Path, id.HostOnly && first.HostOnly
	switch {
	case id.Kernel == first.Kernel && id.Device == first.Device:
		if id.Inode == first.Inode {
			return sameFile
		}
		return otherFile
	case samePath && !id.Regular && !first.Regular: // Each host has its own /dev/null.
		return sameFile
	case separate && samePath && readOnly && id.Size == first.Size: // Input is often copied to every host.
		return unknownFile
	case separate:
		return otherFile
	case id.Inode == first.Inode:
		return sameFile
	case samePath: // Some shared file systems number a file differently on each host.
		return unknownFile
	}
	return otherFile
}

// compare checks that this rank can open the file, and that it is the first rank's. That one
// opens it. Another does so only if inspectWithoutOpening leaves a doubt, which may come from a stale cache.
func (o *opening) compare() error {
	type opened struct {
		File           fileID
		Mode           Mode
		Name, Absolute uint64
		Found, Remade  bool
	}
	var id fileID
	var usable bool
	var failure error
	if o.Rank == 0 {
		id, failure = o.inspectByOpening()
	} else {
		id, usable = o.inspectWithoutOpening()
	}
	// Hints such as striping work only on a file that the library makes, so a new one must be removed and made again.
	remake := o.created && len(o.hints) > 0 && !native.MisreadsPath(o.libraryPath)
	mine := opened{id, o.mode, hashOf(o.name), hashOf(o.absolute), failure == nil, remake}
	shared := []opened{mine}
	if err := native.Broadcast(o.Handle, shared, 0); err != nil {
		return err
	}
	first, readOnly := shared[0], o.mode&access == ReadOnly
	o.size, o.remade = first.File.Size, first.Remade
	if o.Rank != 0 && (!usable || id.compare(first.File, readOnly) != sameFile) {
		id, failure = o.inspectByOpening()
		mine.Found = failure == nil
	}
	match := id.compare(first.File, readOnly)
	if err := o.warnIfUnknown(mine.Found && first.Found && match == unknownFile); err != nil {
		return err
	}
	switch {
	case os.IsNotExist(failure) && first.Found && first.Name == mine.Name && first.Absolute != mine.Absolute:
		return core.Refuse(errhandler.ErrNotSame, "%q is %q here, which does not exist; the first rank has another working folder", o.name, o.absolute)
	case failure != nil || !first.Found:
		return failure
	case first.Mode != o.mode:
		return core.Refuse(errhandler.ErrNotSame, "the mode is %#x here, and %#x on the first rank", uint64(o.mode), uint64(first.Mode))
	case match == otherFile:
		return core.Refuse(errhandler.ErrNotSame, "%q is not the file that the first rank names; all ranks need one file on a shared file system", o.absolute)
	}
	return nil
}

var unknownWarning sync.Once

// warnIfUnknown has the lowest rank that cannot tell say so. It is collective.
func (o *opening) warnIfUnknown(unknown bool) error {
	lowest := []int{o.Size}
	if unknown {
		lowest[0] = o.Rank
	}
	err := native.Combine(o.Handle, lowest, native.Min)
	if err == nil && lowest[0] == o.Rank {
		unknownWarning.Do(func() {
			report.Warn(fmt.Sprintf("Open cannot tell whether %q is the first rank's file, since the two ranks have it from different file systems or mounts", o.absolute))
		})
	}
	return err
}
