package flight

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/param"
)

// Run is one attempt of mpiguard run, and the files by which that command and the ranks talk.
// A failure to use them is never the job's: the command notices, and falls back on signals and statuses.
type Run struct {
	// ID is empty for a job that was started otherwise.
	Dir, ID string
	// Attempt counts from 1.
	Attempt int
}

// The ends of those files' names.
const (
	postedSuffix = ".signals" // a byte for each signal that the command has had
	takenSuffix  = ".taken"   // as many of them as this attempt's ranks have been given
	savedSuffix  = ".saved"   // is there once this attempt has stored new work
	earlySuffix  = ".init"    // the list of ends within Init, where there is no recorder yet
	deathsSuffix = ".deaths"  // a line for each earlier attempt, with the rank that died first
	linkSuffix   = ".link"    // leads to the report_dir of a job that has chosen its own
)

var runPattern = regexp.MustCompile(`^([A-Z0-9]{1,32})\.([1-9][0-9]{0,8})$`)

// RunOf reads the variables that [Run.Environment] gives.
func RunOf(getenv func(string) string) Run {
	match := runPattern.FindStringSubmatch(getenv(param.RunVariable))
	if match == nil {
		return Run{Attempt: 1}
	}
	attempt, _ := strconv.Atoi(match[2])
	return Run{getenv(param.RunDirVariable), match[1], attempt}
}

// Environment returns the variables for the attempt's command.
func (r Run) Environment() []string {
	return []string{param.RunVariable + "=" + r.Suffix()[1:], param.RunDirVariable + "=" + r.Dir, param.Prefix + "REPORT_DIR=" + r.Dir}
}

// Supervised tells whether there is such a command.
func (r Run) Supervised() bool { return r.ID != "" && r.Dir != "" }

// Suffix ends the names of the attempt's jobs.
func (r Run) Suffix() string {
	if r.ID == "" {
		return ""
	}
	return fmt.Sprint(".", r.ID, ".", r.Attempt)
}

func (r Run) path(suffix string) string { return filepath.Join(r.Dir, "run"+r.Suffix()+suffix) }

// EarlyList names the list of the ends within Init, or is empty.
func (r Run) EarlyList() string {
	if !r.Supervised() {
		return ""
	}
	return r.path(earlySuffix)
}

// Post shows the ranks all the signals so far, of which later calls may only add some. Call
// it before the attempt starts too, since a network file system remembers that a file was missing.
func (r Run) Post(signals []syscall.Signal) {
	var data []byte
	for _, sig := range signals {
		data = append(data, byte(sig))
	}
	overwrite(r.path(takenSuffix), nil, os.O_CREATE)
	overwrite(r.path(postedSuffix), data, os.O_CREATE)
}

// Posted returns those signals.
func (r Run) Posted() (signals []syscall.Signal) {
	data, _ := os.ReadFile(r.path(postedSuffix))
	for _, number := range data {
		signals = append(signals, syscall.Signal(number))
	}
	return signals
}

// NoteTaken says that a job's ranks have been given so many of them.
func (r Run) NoteTaken(count int) { overwrite(r.path(takenSuffix), make([]byte, count), 0) }

// Taken returns the most that any job of the attempt has been given.
func (r Run) Taken() int {
	data, _ := os.ReadFile(r.path(takenSuffix)) // Unlike Stat, this asks a network file system's server.
	return len(data)
}

// overwrite never shortens the file, so a reader sees the old content or the new.
func overwrite(path string, data []byte, flags int) {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0o666)
	if err == nil {
		_, _ = file.Write(data)
		_ = file.Close()
	}
}

// NoteSaved says that the attempt has stored work that the next one need not repeat.
func (r Run) NoteSaved() { _ = launcher.CreateFile(r.path(savedSuffix), nil) }

// Saved tells whether it has.
func (r Run) Saved() bool {
	_, err := os.Stat(r.path(savedSuffix))
	return err == nil
}

// These stand in for the world rank whose death has ended an attempt.
const (
	UnknownRank = -1 // the records do not tell
	NoDeath     = -2 // the attempt has ended in a hang
)

// PostDeaths tells the attempt which rank died first in each earlier one.
func (r Run) PostDeaths(ranks []int) {
	var data []byte
	for _, rank := range ranks {
		data = fmt.Appendln(data, rank)
	}
	overwrite(r.path(deathsSuffix), data, os.O_CREATE)
}

// Deaths returns those ranks, one for each earlier attempt. They are unknown on a host that does not share the folder.
func (r Run) Deaths() []int {
	data, _ := os.ReadFile(r.path(deathsSuffix))
	ranks, lines := slices.Repeat([]int{UnknownRank}, r.Attempt-1), strings.Fields(string(data))
	for i := range min(len(ranks), len(lines)) {
		_, _ = fmt.Sscan(lines[i], &ranks[i])
	}
	return ranks
}

// LinkRecords says where a job keeps its records, since a script or an option may have named another folder.
func (r Run) LinkRecords(job, dir string) {
	dir, err := filepath.Abs(dir)
	if err == nil && dir != r.Dir {
		_ = launcher.CreateLink(dir, r.path("."+job+linkSuffix))
	}
}

func (r Run) files() (paths []string) {
	entries, _ := fs.Glob(os.DirFS(r.Dir), "run"+r.Suffix()+".*")
	for _, name := range entries {
		paths = append(paths, filepath.Join(r.Dir, name))
	}
	return paths
}

// Jobs lists the attempt's jobs, oldest first. Its command may be a script that starts several.
func (r Run) Jobs() (jobs []Job) {
	dirs := []string{r.Dir}
	for _, path := range r.files() {
		dir, err := os.Readlink(path)
		if err == nil && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	for _, dir := range dirs {
		all, _ := Jobs(dir)
		jobs = append(jobs, slices.DeleteFunc(all, func(j Job) bool { return !strings.HasSuffix(j.Name, r.Suffix()) })...)
	}
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(jobs, func(a, b Job) bool { return a.Name == b.Name }) // Two paths may lead to one folder.
}

// Remove deletes the attempt's own files, and leaves its jobs' records.
func (r Run) Remove() {
	for _, path := range r.files() {
		_ = os.Remove(path)
	}
}
