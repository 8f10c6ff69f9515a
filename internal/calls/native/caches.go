package native

// #include "shim.h"
import "C"

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// This file turns the networks' registration caches off, unless Go leaves their pages in place.
// A cache counts on hooks in the C library to hear of a page's release, and Go's system calls pass those by.

// A cure is set only where its layer may read it, and never where it would make that layer fail.
var cacheQuirks = []Quirk{
	{applies: openMPI, Variable: mcaPrefix + "mpi_leave_pinned", Value: "0", alike: []string{"false", "no", "disabled"},
		Fault: "Open MPI's registration cache is not told when Go releases memory"},
	{applies: withUCXFrom113, Variable: "UCX_RCACHE_ENABLE", Value: "n", alike: []string{"no", "off", "0"},
		Fault: "UCX's registration cache is not told when Go releases memory"},
	{applies: withUCXVerbsCache, Variable: "UCX_IB_REG_METHODS", Value: "direct", alike: []string{"odp"},
		Fault: "older versions of UCX have a second such cache for InfiniBand"},
	{applies: withUCXVerbsCache, Variable: ucxWarningsVariable, Value: "n", alike: []string{"no", "off", "0", "y", "yes", "on", "1"},
		Fault: "UCX warns on every rank of a variable that its version or build does not read"},
	{applies: withFabricCache(verbsDevice, "cxi"), Variable: "FI_MR_CACHE_MAX_COUNT", Value: "0", obstacle: fabricNeedsItsCache,
		Fault: "libfabric's registration cache is not told when Go releases memory"},
	{applies: withFabricCache("efa"), Variable: "FI_EFA_MR_CACHE_ENABLE", Value: "0", alike: []string{"false", "no", "off"},
		Fault: "libfabric's provider for EFA has a cache with limits of its own"},
	{applies: withFabricCache("hfi1"), Variable: "FI_OPX_TID_DISABLE", Value: "1", alike: []string{"true", "yes", "on"},
		Fault: "libfabric's provider for Omni-Path has a cache that cannot be turned off"},
	{applies: mvapich2, Variable: "MV2_USE_LAZY_MEM_UNREGISTER", Value: "0",
		Fault: "MVAPICH2's registration cache is not told when Go releases memory"},
	{applies: mvapichOnVerbs, Variable: "MVP_USE_LAZY_MEM_UNREGISTER", Value: "0",
		Fault: "later versions of MVAPICH have that cache in their mrail channel"},
}

// quirksOfCaches returns the cures that this process needs for a library.
func quirksOfCaches(l Library) []Quirk {
	if pageHazard() == NoHazard {
		return []Quirk{{Fault: "a registration cache is not told when Go releases memory: with GODEBUG=" + launcher.KeepPages + " the pages stay, and so the caches are on"}}
	}
	return slices.DeleteFunc(slices.Clone(cacheQuirks), func(q Quirk) bool { return !q.applies(l) })
}

// CostlyHazard returns why the caches are off, if they are and this host has a network that is slower for it.
func CostlyHazard() PageHazard {
	someCureIsOff := slices.ContainsFunc(quirksOfCaches(Linked()), func(q Quirk) bool { return q.WhyNotCured() != "" })
	if someCureIsOff || len(rdmaDevices()) == 0 {
		return NoHazard
	}
	return pageHazard()
}

// IsOfCache tells whether the quirk would be gone if Go left its pages in place.
func (q Quirk) IsOfCache() bool {
	return slices.ContainsFunc(cacheQuirks, func(c Quirk) bool { return c.Variable == q.Variable })
}

// CacheAdvice says what would make the cures of the caches needless in this process.
func CacheAdvice() string { return pageHazard().Advice() }

// verbsDevice stands for InfiniBand, RoCE and iWARP. The other kinds are named by their drivers.
const verbsDevice = "verbs"

// rdmaDevices lists the kinds of this host's RDMA devices.
var rdmaDevices = sync.OnceValue(func() (kinds []string) {
	devices, _ := filepath.Glob("/sys/class/infiniband/*")
	for _, device := range devices {
		driver, _ := os.Readlink(device + "/device/driver")
		switch filepath.Base(driver) {
		case "efa":
			kinds = append(kinds, "efa")
		case "hfi1":
			kinds = append(kinds, "hfi1", verbsDevice)
		default:
			kinds = append(kinds, verbsDevice)
		}
	}
	if anyFileMatches("/sys/class/cxi/*") {
		kinds = append(kinds, "cxi")
	}
	return kinds
})

func hasDevice(kinds ...string) bool { return containsAny(rdmaDevices(), kinds...) }

func anyFileMatches(patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		paths, _ := filepath.Glob(pattern)
		return paths != nil
	})
}

// ucxVersion is 100 times the major number plus the minor. It is 0 while UCX is not loaded, as before Init if a plugin brings it.
func ucxVersion() int { return int(C.mpiguard_ucx_version()) }

const ucxWarningsVariable = "UCX_WARN_UNUSED_ENV_VARS"

func withUCXFrom113(Library) bool {
	version := ucxVersion()
	return version == 0 || version >= 113
}

func withUCXVerbsCache(Library) bool { return hasDevice(verbsDevice, "efa") && ucxVersion() < 116 }

func mvapich2(l Library) bool { return l.Vendor == MVAPICH && !l.atLeast(MVAPICH, 3, 0) }

func mvapichOnVerbs(l Library) bool {
	return l.atLeast(MVAPICH, 3, 0) && strings.Contains(l.Details, "mrail")
}

const monitorVariable = "FI_MR_CACHE_MONITOR"

// withFabricCache leaves the cache on if the user has chosen a monitor that hears from the
// kernel. That does not help under Open MPI, which puts its own hooks in the monitor's place.
func withFabricCache(kinds ...string) func(Library) bool {
	return func(l Library) bool {
		safe := slices.Contains([]string{"userfaultfd", "uffd", "kdreg2", "disabled"}, os.Getenv(monitorVariable))
		return hasDevice(kinds...) && (openMPI(l) || !safe)
	}
}

// fabricNeedsItsCache says why libfabric would not start with a cache of no entries, or is "".
func fabricNeedsItsCache() string {
	_, chosen := os.LookupEnv(monitorVariable)
	if chosen && hasDevice("cxi") {
		return "Slingshot's provider would fail with it, unless " + monitorVariable + " is unset"
	}
	providers := os.Getenv("FI_PROVIDER")
	sharesMemory := containsAny(words(providers), "shm", "sm2", "lnx") && !strings.HasPrefix(providers, "^")
	if (sharesMemory || hasDevice("efa", "hfi1")) && anyFileMatches("/dev/nvidiactl", "/dev/kfd", "/dev/dri/renderD*") {
		return "libfabric's shared memory would fail with it on a host with a GPU"
	}
	return ""
}
