package flight

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Job is the files of one job in a folder.
type Job struct {
	Name string
	// stems are its hosts' paths, without a suffix.
	stems []string
}

// Jobs lists the jobs that have recorded in dir, oldest first.
func Jobs(dir string) ([]Job, error) {
	entries, err := os.ReadDir(dir)
	var jobs []Job
	for _, entry := range entries {
		stem, ours := strings.CutSuffix(entry.Name(), CallsSuffix)
		name, _, named := strings.Cut(strings.TrimPrefix(stem, prefix), "-")
		if !ours || !named || !strings.HasPrefix(stem, prefix) {
			continue
		}
		if len(jobs) == 0 || jobs[len(jobs)-1].Name != name {
			jobs = append(jobs, Job{Name: name})
		}
		last := &jobs[len(jobs)-1]
		last.stems = append(last.stems, filepath.Join(dir, stem))
	}
	return jobs, err
}

const (
	// largestJob is beyond any machine, and bounds what a damaged header can make us allocate.
	largestJob = 1 << 22
	// timeLimit bounds every time, so that sums of them cannot overflow. It is in the year 2116.
	timeLimit = 1 << 62
)

// openToRead opens a file of the folder. It does not wait for a writer if the name turns out to be a pipe's.
func openToRead(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// visitor gets a rank's region, whose calls are in order, and its start by rank 0's clock. It must not keep them.
type visitor func(r *Region, calls []Call, started int64)

// each reads one region at a time, and returns what was wrong with the files.
func (j Job) each(visit visitor) (faults []string) {
	return j.skim(func(int) bool { return true }, visit)
}

// skim is each, but reads only the header of a rank that is not wanted whole. The rest of its region is then zero.
func (j Job) skim(whole func(rank int) bool, visit visitor) (faults []string) {
	region, calls := new(Region), make([]Call, 0, Calls+OpenCalls)
	for _, stem := range j.stems {
		err := eachOfHost(stem+CallsSuffix, region, whole, func(skew int64) {
			calls = region.addOpenCalls(region.appendCalls(calls[:0]))
			visit(region, calls, region.Started+skew)
		})
		if err != nil {
			faults = append(faults, err.Error())
		}
	}
	return faults
}

// eachOfHost reads each sound region of one host's file into region, and calls visit with the host's skew. It returns the first fault.
func eachOfHost(path string, region *Region, whole func(rank int) bool, visit func(skew int64)) (fault error) {
	file, err := openToRead(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	memory := unsafe.Slice((*byte)(unsafe.Pointer(region)), RegionBytes)
	read := func(at int64, length int) bool {
		n, err := file.ReadAt(memory[:length], at)
		clear(memory[n:length])
		if errors.Is(err, io.EOF) {
			err = errors.New("it is cut short")
		}
		invalid := region.check()
		err = cmp.Or(err, invalid)
		if err != nil && fault == nil {
			fault = fmt.Errorf("%q: %w", filepath.Base(path), err)
		}
		return invalid == nil
	}
	// Each rank has heard rank 0's clock a little late, so the highest skew is the truest.
	skew := int64(-timeLimit)
	var starts []int64
	var lengths []int
	for at := int64(0); at < info.Size(); {
		if !read(at, headerBytes) {
			at += totalsBytes // Every version's length is a multiple of it.
			continue
		}
		length := headerBytes
		if whole(int(region.Rank)) {
			length = region.length()
		}
		skew, starts, lengths = max(skew, region.Skew), append(starts, at), append(lengths, length)
		at += int64(region.length())
	}
	for i, at := range starts {
		clear(memory[lengths[i]:])
		if read(at, lengths[i]) {
			visit(skew)
		}
	}
	return fault
}

func (h *Header) check() error {
	switch {
	case string(h.Magic[:]) != Magic:
		return errors.New("a rank's part is empty, or of another kind of file")
	case h.Version < 1 || h.Version > Version:
		return fmt.Errorf("it has format version %d, and this program reads up to %d", h.Version, Version)
	case h.Rank < 0 || h.Rank >= h.Size || h.Size > largestJob || h.State > Dying,
		min(h.Started, h.Alive, h.Ended) < 0 || max(h.Started, h.Alive, h.Ended, h.Skew) > timeLimit/2 || h.Skew < -timeLimit/2:
		return errors.New("a rank's part is damaged")
	}
	return nil
}

// appendCalls appends the ring's calls, oldest first. It leaves out the entries that are unused, torn or damaged.
func (r *Region) appendCalls(calls []Call) []Call {
	newest := 0
	for i := range r.Ring {
		if r.Ring[i].Number > r.Ring[newest].Number {
			newest = i
		}
	}
	for n := range Calls {
		i := (newest + 1 + n) % Calls
		c := &r.Ring[i]
		inItsPlace := c.Number != 0 && c.Number%Calls == uint64(i)
		hasSoundTimes := uint64(c.Start) < timeLimit/2 && uint64(c.End) < timeLimit/2 && (c.End == 0 || c.End >= c.Start)
		if inItsPlace && hasSoundTimes {
			calls = append(calls, *c)
		}
	}
	return calls
}

// firstHeader reads the header of one rank of a host.
func firstHeader(stem string) (h Header, valid bool) {
	file, err := openToRead(stem + CallsSuffix)
	if err != nil {
		return h, false
	}
	defer func() { _ = file.Close() }()
	valid = binary.Read(file, binary.LittleEndian, &h) == nil && h.check() == nil
	return h, valid
}

// Finished tells whether the ranks have passed Finalize, or all of it that is ours. They do so together, so it asks only one.
func (j Job) Finished() bool {
	h, valid := firstHeader(j.stems[0])
	return valid && (h.State == Finished || h.Flags&AwaitsForeign != 0)
}

// Size returns the number of the job's ranks, or 0 if its first file does not tell yet.
func (j Job) Size() int {
	h, valid := firstHeader(j.stems[0])
	if !valid {
		return 0
	}
	return int(h.Size)
}

// LauncherOn returns the id of the job's launcher on a host, or 0 if no rank there knows of it.
func (j Job) LauncherOn(host string) int {
	i := slices.IndexFunc(j.stems, func(stem string) bool { return filepath.Base(stem) == Stem(j.Name, host) })
	if i < 0 {
		return 0
	}
	h, _ := firstHeader(j.stems[i])
	return int(h.Launcher)
}
