package native

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// This file decides whether an address of Go's heap keeps the page that a network card has registered for it.

// PageHazard is a reason why it may not. A greater one is harder to remove.
type PageHazard int32

// The hazards.
const (
	NoHazard PageHazard = iota
	// DropsPages is Go's default, MADV_DONTNEED, after which an address gets a new page.
	DropsPages
	// RemapsPages stands for the debugging aids and the experiment that replace pages whatever madvdontneed says.
	RemapsPages
	// KernelDropsPages says that MADV_FREE fails here, or is not known to spare a pinned page.
	KernelDropsPages
)

// Advice says what would let the caches stay on.
func (h PageHazard) Advice() string {
	switch h {
	case RemapsPages:
		return "they need GODEBUG=" + launcher.KeepPages + " without harddecommit, efence or GOEXPERIMENT=arenas"
	case KernelDropsPages:
		return "GODEBUG=" + launcher.KeepPages + " keeps them on only with Linux 5.18 or its fix for MADV_FREE, and without mlockall"
	}
	return "to keep them on, start every rank with GODEBUG=" + launcher.KeepPages + ", as mpiguard run does"
}

// pageHazard goes by the environment that the process was started with, since Go never reads these settings again.
var pageHazard = sync.OnceValue(func() PageHazard {
	hazard := hazardOf(launcher.Self().Environment()("GODEBUG"), runtime.Version())
	if HasHost() {
		// The main program may have changed the variable before it loaded the Go code.
		hazard = max(hazard, hazardOf(os.Getenv("GODEBUG"), runtime.Version()))
	}
	if hazard == NoHazard && !kernelKeepsPinnedPages() {
		return KernelDropsPages
	}
	return hazard
})

// hazardOf takes Go's version, which names the experiments of the build.
func hazardOf(godebug, version string) PageHazard {
	harddecommit, _ := launcher.DebugValue(godebug, "harddecommit")
	efence, _ := launcher.DebugValue(godebug, "efence")
	dontNeed, given := launcher.DebugValue(godebug, "madvdontneed")
	switch {
	case harddecommit > 0 || efence != 0 || strings.Contains(version, "arenas"):
		return RemapsPages
	case !given || dontNeed != 0:
		return DropsPages
	}
	return NoHazard
}

// kernelKeepsPinnedPages tries MADV_FREE, since Go falls back on dropping pages if that fails. Before Linux 5.18,
// reclaim took even a pinned page from its address. Many older kernels have the fix, so those are put to the test.
func kernelKeepsPinnedPages() bool {
	pages, err := unix.Mmap(-1, 0, 2*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(pages) }()
	if unix.Madvise(pages, unix.MADV_FREE) != nil {
		return false
	}
	var system unix.Utsname
	var major, minor int
	_ = unix.Uname(&system)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	return major > 5 || major == 5 && minor >= 18 || reclaimSparesHeldPage(pages)
}

// reclaimSparesHeldPage has a pipe hold the first of two pages, frees both, and has them reclaimed.
func reclaimSparesHeldPage(pages []byte) bool {
	var pipe [2]int
	if unix.Pipe2(pipe[:], unix.O_CLOEXEC) != nil {
		return false
	}
	defer func() { _, _ = unix.Close(pipe[0]), unix.Close(pipe[1]) }()
	held, loose := &pages[0], &pages[len(pages)/2]
	*held = 1
	if _, err := unix.Vmsplice(pipe[1], []unix.Iovec{{Base: held, Len: 1}}, 0); err != nil {
		return false
	}
	// Reclaim misses a page that is still on another core's list, and such a try shows nothing.
	for range 8 {
		*held, *loose = 1, 1
		if unix.Madvise(pages, unix.MADV_FREE) != nil || unix.Madvise(pages, unix.MADV_PAGEOUT) != nil {
			return false
		}
		if *loose == 0 {
			return *held == 1
		}
	}
	return false
}
