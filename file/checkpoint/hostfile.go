package checkpoint

import (
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// hostFile is one rank's part of one generation.
type hostFile struct {
	number int64
	part   int
	// isCopy says that it has come from another host, and isPartial that this host has not committed it.
	isCopy, isPartial bool
}

var hostFileName = regexp.MustCompile(`^(\d{12})-(\d{1,9})\.(part|copy)(\.partial)?$`)

func (f hostFile) name() string {
	name := fmt.Sprintf("%012d-%d.part", f.number, f.part)
	if f.isCopy {
		name = strings.TrimSuffix(name, "part") + "copy"
	}
	if f.isPartial {
		name += partialSuffix
	}
	return name
}

// files lists the part files in this host's folder. Any that cannot be listed count as lost.
func (h *hosts) files() (files []hostFile) {
	if h.dir == nil {
		return nil
	}
	entries, _ := fs.ReadDir(h.dir.FS(), ".")
	for _, entry := range entries {
		match := hostFileName.FindStringSubmatch(entry.Name())
		if match == nil || !entry.Type().IsRegular() {
			continue
		}
		number, _ := strconv.ParseInt(match[1], 10, 64)
		part, _ := strconv.Atoi(match[2])
		files = append(files, hostFile{number, part, match[3] == "copy", match[4] != ""})
	}
	return files
}

// newestBelow returns a generation that this host has committed, or zero. No host commits before all have
// written, so one committed file shows that the generation was complete, and that the others' partial ones are whole.
func (h *hosts) newestBelow(limit int64) (newest int64) {
	for _, f := range h.files() {
		if !f.isPartial && f.number < limit {
			newest = max(newest, f.number)
		}
	}
	return newest
}

// remove deletes the files for which isOld is true, on the first of the ranks that share the folder. A file that stays
// is tried again at the next Save. It returns the newest generation that it has removed a file of, or zero.
func (h *hosts) remove(isOld func(hostFile) bool) (newest int64) {
	if !h.isFirst {
		return 0
	}
	for _, f := range h.files() {
		if isOld(f) {
			_ = h.dir.Remove(f.name())
			newest = max(newest, f.number)
		}
	}
	return newest
}

// removeAll removes all part files, and then the folder unless it holds other files.
func (h *hosts) removeAll() (newest int64) {
	newest = h.remove(func(hostFile) bool { return true })
	if h.isFirst && h.dir != nil {
		_ = unix.Rmdir(h.dir.Name())
	}
	return newest
}
