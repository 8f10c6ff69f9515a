package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

// hosts is a series' folders on the hosts, as one rank sees them.
type hosts struct {
	// dir is this series' own folder within Local, or nil if that could not be made.
	dir *os.Root
	// inUse holds a shared lock on dir, which keeps other jobs from taking it for a leftover.
	inUse *os.File
	// opening is equal on all ranks, and new at each Open.
	opening string
	pairing
	// isFirst says that this rank removes old files for all that share dir.
	isFirst bool
	// newest is the last generation that any host has committed.
	newest int64
	// givenUp says that all generations go to the shared folder alone.
	givenUp bool
	inbox   arena
}

func (h *hosts) open(s *session, local string, state folderState) error {
	// Local may be open to all users, as /tmp is, and may serve any number of series.
	prefix := fmt.Sprintf("mpiguard-%d-%s-", os.Geteuid(), state.Key)
	mine, failure := h.openDir(filepath.Join(local, prefix+state.ID))
	const highestHost, lowestHost, anyFolder = 0, 1, 2
	all := [...]int64{highestHost: int64(mine.Host), lowestHost: ^int64(mine.Host), anyFolder: int64(min(mine.Folder, 1))}
	err := native.Combine(s.Handle, all[:], native.Max)
	if err == nil {
		h.pairing, err = pairUp(s.team(), s.sumSoFar, mine, all[highestHost] == ^all[lowestHost])
	}
	if err != nil {
		return s.RevokeInternalCommAfter(err)
	}
	h.isFirst = h.indexInFolder == 0
	var disowned, ahead int64
	if h.isFirst && h.dir != nil {
		disowned = removeEarlierSeries(local, prefix, state.ID)
		// These have numbers that will be given out again, as after the shared folder was restored from a backup.
		ahead = h.remove(func(f hostFile) bool { return f.number > state.Begun })
	}
	newest := []int64{h.newestBelow(state.Begun + 1), disowned, ahead}
	if err := native.Combine(s.Handle, newest, native.Max); err != nil {
		return err
	}
	h.newest = newest[0]
	if s.Rank == 0 {
		warnOfDiscarded(s.path, state, newest[1], newest[2])
	}
	failure = s.shareError(failure)
	nowhere := all[anyFolder] == 0
	isFull := errors.Is(failure, errhandler.ErrNoSpace) || errors.Is(failure, errhandler.ErrQuota)
	switch {
	case core.IsLoss(failure), nowhere && !isFull: // Most likely Local is misspelled.
		return failure
	case failure != nil:
		h.giveUp(s, failure)
	}
	return nil
}

// warnOfDiscarded says that Open has removed copies from the hosts, and why. Disowned is the newest such
// generation of an earlier series at this path, and ahead the newest of this series. Either may be zero.
func warnOfDiscarded(name string, state folderState, disowned, ahead int64) {
	var reason string
	switch {
	case disowned == 0 && ahead == 0:
		return
	case state.WentBackFrom != 0:
		reason = fmt.Sprintf("the folder no longer has %s or a later one", checkpointfile.GenerationName(state.WentBackFrom))
	case ahead != 0:
		reason = "the folder has been put back to a time before them"
	default:
		reason = fmt.Sprintf("the series has been closed or set back without them, or its %s was removed or damaged", claimName)
	}
	report.Warn(fmt.Sprintf("series %q: discarded the hosts' copies up to %s, since %s", name, checkpointfile.GenerationName(max(disowned, ahead)), reason))
}

func (h *hosts) openDir(path string) (mine place, err error) {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // It tells hosts of one name apart.
	mine.Host = hashOf(report.Host(), string(bootID))
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return mine, fmt.Errorf("Local: %w", err) //nolint:staticcheck // It is the field's name.
	}
	err = os.Mkdir(path, 0o700)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return mine, err
	}
	folder, stat, err := openPrivate(path)
	if err != nil {
		return mine, err
	}
	h.inUse = folder
	_ = unix.Flock(int(folder.Fd()), unix.LOCK_SH|unix.LOCK_NB) // Without locks, no job can remove it either.
	h.dir, err = os.OpenRoot(path)
	if err == nil {
		mine.Folder = hashOf(fmt.Sprint(mine.Host, stat.Dev, stat.Ino)) | 1
	}
	return mine, err
}

// openPrivate refuses a link, and a folder that another user could have filled.
func openPrivate(path string) (folder *os.File, stat unix.Stat_t, err error) {
	folder, err = os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, stat, err
	}
	if unix.Fstat(int(folder.Fd()), &stat) != nil || int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 {
		_ = folder.Close()
		return nil, stat, core.Refuse(errhandler.ErrAccess, "%q is not this user's own", path)
	}
	return folder, stat, nil
}

func hashOf(texts ...string) uint64 {
	hash := fnv.New64a()
	_, _ = fmt.Fprintf(hash, "%q", texts)
	return hash.Sum64()
}

// removeEarlierSeries frees the room of earlier series at the same shared path, which the user has removed to start afresh.
// It returns the newest generation that it has removed, or zero.
func removeEarlierSeries(local, prefix, id string) (newest int64) {
	entries, _ := os.ReadDir(local)
	for _, entry := range entries {
		other, hasPrefix := strings.CutPrefix(entry.Name(), prefix)
		if !hasPrefix || other == id {
			continue
		}
		path := filepath.Join(local, entry.Name())
		folder, _, err := openPrivate(path)
		if err != nil {
			continue
		}
		dir, err := os.OpenRoot(path)
		if err == nil {
			if unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
				newest = max(newest, (&hosts{dir: dir, isFirst: true}).removeAll())
			}
			_ = dir.Close()
		}
		_ = folder.Close()
	}
	return newest
}

// giveUp sends all further generations to the shared folder alone. All ranks must have the same failure.
func (h *hosts) giveUp(s *session, failure error) {
	h.givenUp = true
	if s.Rank == 0 {
		report.Warn(fmt.Sprintf("series %q cannot use the hosts' own folders, so every generation goes to the shared one: %v", s.path, failure))
	}
}

func (h *hosts) close(stillInUse bool) {
	h.inbox.free(stillInUse)
	if h.dir != nil {
		_ = cmp.Or(h.dir.Close(), h.inUse.Close())
	}
}
