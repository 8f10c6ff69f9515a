//go:build full

package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// counters is one rank's part of the file that testdata/counter.c fills.
type counters struct {
	feature atomic.Int64
	of      [64]struct{ calls, bytes, pollerMessages int64 }
}

func mapCounters(dir string) []counters {
	f := harness.Get(os.OpenFile(dir+"/counters", os.O_RDWR, 0))
	defer func() { harness.Must(f.Close()) }()
	data := harness.Get(unix.Mmap(int(f.Fd()), 0, int(harness.Get(f.Stat()).Size()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	return unsafe.Slice((*counters)(unsafe.Pointer(&data[0])), len(data)/int(unsafe.Sizeof(counters{})))
}

// usesEachFeature takes a folder and a mode.
var usesEachFeature = harness.Define(func() {
	runtime.MemProfileRate = 1
	dir, mode, world := harness.Arg(0), harness.Arg(1), mpi.World()
	all, heap := mapCounters(dir), allocations{counted: map[allocation]int64{}, functions: map[uintptr]string{}}
	largest := make([]map[string]int64, len(features))
	heap.largestNew() // The packages' initializers were only sampled.
	harness.Must(mpi.Init())
	for i, f := range features {
		if f.use != nil && f.isIn(mode) {
			all[world.Rank()].feature.Store(int64(i))
			awaitAll(all, i)
			_, _ = os.Stat(fmt.Sprintf("%s/rank-%d-begins-%d", dir, world.Rank(), i)) // That marks the place in the trace.
			f.use(world, dir+"/data")
		}
		// The profile is slow to read, so features whose memory is judged alike share a reading.
		if i == len(features)-1 || f.name == "control" || features[i+1].name == "control" || features[i+1].rootHasAll != f.rootHasAll {
			largest[i] = heap.largestNew()
		}
	}
	harness.Must(os.WriteFile(fmt.Sprintf("%s/memory.%d", dir, world.Rank()), harness.Get(json.Marshal(largest)), 0o666))
})

// awaitAll sleeps until all ranks have come to the feature. In the library they would spin, and starve those that have work left.
func awaitAll(all []counters, feature int) {
	for rank := range all {
		for all[rank].feature.Load() < int64(feature) {
			time.Sleep(20 * time.Millisecond)
		}
	}
}

type allocation struct {
	stack [32]uintptr
	bytes int64
}

// allocations follows the heap profile. How often a poll allocates depends on time, but the size of what it allocates does not.
type allocations struct {
	records []runtime.MemProfileRecord
	counted map[allocation]int64
	// functions has the names of ours by return address, and "" for others.
	functions map[uintptr]string
}

// largestNew returns the bytes of each function's largest allocation since the last call.
func (a *allocations) largestNew() map[string]int64 {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 0
	runtime.GC()
	n, complete := runtime.MemProfile(a.records, true)
	for !complete {
		a.records = make([]runtime.MemProfileRecord, 2*n)
		n, complete = runtime.MemProfile(a.records, true)
	}
	largest := map[string]int64{}
	for _, r := range a.records[:n] {
		key := allocation{r.Stack0, r.AllocBytes / max(r.AllocObjects, 1)}
		if a.counted[key] < r.AllocObjects {
			a.counted[key] = r.AllocObjects
			function := a.allocatorOf(r.Stack())
			largest[function] = max(largest[function], key.bytes)
		}
	}
	delete(largest, "")
	return largest
}

const modulePath = "github.com/mpiguard/mpiguard/"

var (
	// These allocate for their callers.
	allocatesForOthers = []string{"internal/calls/native.", "internal/process/wire.", "internal/storage/codec."}
	// What these hold depends on how late the ranks are.
	allocatesByTime = []string{
		"internal/process/peer.", "internal/diagnosis/watchdog.", "internal/calls/audit.exchangeTallies", "internal/calls/audit.entryOf", "internal/calls/audit.(*entry)", "internal/calls/audit.sendTally",
		"internal/calls/audit.addSamples", "internal/process/ending.AfterRunning", "internal/calls/core.RequestsOn", "internal/diagnosis/recorder.", "internal/diagnosis/straggler.",
	}
)

func (a *allocations) functionAt(address uintptr) string {
	name, known := a.functions[address]
	if !known {
		frame, _ := runtime.CallersFrames([]uintptr{address}).Next()
		if strings.HasPrefix(frame.Function, modulePath) {
			name = frame.Function[len(modulePath):]
		}
		a.functions[address] = name
	}
	return name
}

// allocatorOf returns the function of ours that an allocation is charged to, or "".
func (a *allocations) allocatorOf(stack []uintptr) (allocator string) {
	for _, address := range stack {
		function := a.functionAt(address)
		begins := func(prefix string) bool { return strings.HasPrefix(function, prefix) }
		switch {
		case function == "":
		case begins("tests/"):
			return allocator
		case slices.ContainsFunc(allocatesByTime, begins):
			return ""
		case allocator == "" && !slices.ContainsFunc(allocatesForOthers, begins):
			allocator = function
		}
	}
	return allocator
}

// traced runs the first two ranks and the last under strace, since Go makes its system calls without the C library.
// Those are the ranks that could have a part of their own, and tracing all would take too long.
func traced(dir string, ranks int) harness.Program {
	const calls = "%file,pread64,pwrite64,preadv,pwritev,getdents64,fsync,fdatasync,sync_file_range,ftruncate,fallocate,flock"
	const script = `case ${PMIX_RANK:-$PMI_RANK} in 0 | 1 | %d) exec strace -D -f --seccomp-bpf -qq -y -s 0 -e signal=none -e trace=%s -o "$0/trace.$$" "$@" ;; esac; exec "$@"`
	return harness.Program{"sh", "-c", fmt.Sprintf(script, ranks-1, calls), dir}
}

var (
	traceMark = regexp.MustCompile(`/rank-(\d+)-begins-(\d+)"`)
	// A rank's writer repeats its operations as time goes by, so each counts once for each file.
	recorderOperation = regexp.MustCompile(`^\d+ +(\w+)\(.*?(/reports[^">]*)`)
)

// fileOperations counts the system calls that name the data's folder or the recorder's, by rank and feature.
func fileOperations(dir string, ranks int) [][]int64 {
	counts := make([][]int64, ranks)
	for _, trace := range harness.Get(filepath.Glob(dir + "/trace.*")) {
		own, current := make([]int64, len(features)), featureNamed("Init")
		ofRecorder := map[string]bool{}
		for line := range strings.Lines(string(harness.Get(os.ReadFile(trace)))) {
			switch mark := traceMark.FindStringSubmatch(line); {
			case mark != nil:
				counts[harness.Get(strconv.Atoi(mark[1]))], current = own, harness.Get(strconv.Atoi(mark[2]))
			case strings.Contains(line, dir+"/data"):
				own[current]++
			case strings.Contains(line, dir+"/reports"):
				ofRecorder[recorderOperation.ReplaceAllString(recorderOperation.FindString(line), "$1 $2")] = true
			}
		}
		own[featureNamed("recorder")] = int64(len(ofRecorder))
	}
	return counts
}

// The measures, beside one for the memory of each function.
const inCalls, inBytes, inFiles, inPoller, inMemory = "calls", "bytes", "file operations", "poller's messages", "memory of "

// costs holds the worst rank's count, by feature and measure.
type costs []map[string]int64

// countJob runs one job with the profiling library.
func countJob(t *testing.T, library, mode string, ranks int) costs {
	dir := harness.Get(filepath.EvalSymlinks(harness.ReportFolder(t)))
	require.NoError(t, os.Mkdir(dir+"/data", 0o777))
	require.NoError(t, os.WriteFile(dir+"/counters", make([]byte, ranks*int(unsafe.Sizeof(counters{}))), 0o666))
	p := harness.Program{"env", "LD_PRELOAD=" + library + " " + os.Getenv("LD_PRELOAD")}.With(usesEachFeature.With(dir, mode)...)
	env := []string{"COUNTERS=" + dir + "/counters", "MPIGUARD_HANG_REPORT=off", "OMPI_MCA_osc=^ucx"} // UCX takes long to start.
	switch mode {
	case plainMode:
		p, env = traced(dir, ranks).With(p...), append(env, "MPIGUARD_REPORT_DIR="+dir+"/reports")
	case strictMode:
		env = append(env, "MPIGUARD_CHECK=strict")
		if harness.HasULFM() {
			p = harness.Tolerant(p)
		}
	case peerlessMode:
		env = append(env, "MPIGUARD_PEERS=off")
	}
	// A busy machine may earn a warning that Init or the recorder's folder is slow.
	began := time.Now()
	require.Zero(t, harness.Launch(t, ranks, p, env...).Status, "the exit status")
	t.Logf("%d ranks have taken %v", ranks, time.Since(began))

	worst := make(costs, len(features))
	for i := range worst {
		worst[i] = map[string]int64{}
	}
	all, files := mapCounters(dir), fileOperations(dir, ranks)
	for rank := range all {
		var largest []map[string]int64
		require.NoError(t, json.Unmarshal(harness.Get(os.ReadFile(fmt.Sprintf("%s/memory.%d", dir, rank))), &largest))
		for i, f := range features {
			if f.rootHasAll && rank == 0 {
				continue
			}
			note := func(measure string, count int64) { worst[i][measure] = max(worst[i][measure], count) }
			note(inCalls, all[rank].of[i].calls)
			note(inBytes, all[rank].of[i].bytes-f.bytesForEachRank*int64(ranks))
			if files[rank] != nil {
				note(inFiles, files[rank][i])
			}
			for function, bytes := range largest[i] {
				note(inMemory+function, bytes)
			}
		}
	}
	// The poller goes around a rank that is late, so for it the mean counts, and only where it has an event to carry.
	notify, sent := featureNamed("Notify"), int64(0)
	for rank := range all {
		sent += all[rank].of[notify].pollerMessages
	}
	worst[notify][inPoller] = (sent + int64(ranks) - 1) / int64(ranks)
	return worst
}
