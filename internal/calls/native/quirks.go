package native

// #include "shim.h"
import "C"

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Quirk is a fault of an MPI library, and its cure.
type Quirk struct {
	Fault string
	// Variable and Value are the cure, if that is a setting read by MPI_Init.
	Variable, Value string

	applies func(Library) bool
	// flag selects the cure, if that takes code which not every library gets.
	flag fault
	// alike lists other values of Variable that cure it too.
	alike []string
	// mustMatch says that ranks with and without the value can crash or hang each other.
	mustMatch bool
	// obstacle, if there is one, says why the value would make the library fail here, or returns "".
	obstacle func() string

	// The rest is for the manual's table. It stresses a fault that corrupts data or memory.
	libraries string
	corrupts  bool
	// manual, in Markdown, follows the variable, or else stands in for the short cure that Fault ends in.
	manual string
}

// fault is one of the flags of quirks.h.
type fault uint32

// A library has a fault unless it is known not to, so one that we have never met has all of its family's.

func openMPI(l Library) bool  { return l.Vendor == OpenMPI }
func openMPI4(l Library) bool { return openMPI(l) && !l.atLeast(OpenMPI, 5, 0) }
func openMPI5(l Library) bool { return openMPI(l) && !l.before(OpenMPI, 5, 0) }
func mpich(l Library) bool    { return !openMPI(l) }
func intel(l Library) bool    { return l.Vendor == Intel }
func every(Library) bool      { return true }

func mpichUntil(major, minor int) func(Library) bool {
	return func(l Library) bool { return mpich(l) && !l.atLeast(MPICH, major, minor) }
}

func mpichFrom(major, minor int) func(Library) bool {
	return func(l Library) bool { return mpich(l) && !l.before(MPICH, major, minor) }
}

// mpich40 admits no library that is unknown, since its cure speaks version 1 of the launcher's protocol.
func mpich40(l Library) bool {
	return l.atLeast(MPICH, 4, 0) && l.before(MPICH, 4, 1) && !strings.Contains(l.Details, "--with-pmi")
}

// withOwnSharedMemory leaves out the older device, and the releases that let UCX do all the work on a host.
func withOwnSharedMemory(l Library) bool {
	onlyUCX := l.before(MPICH, 4, 1) && strings.Contains(l.Details, "ch4:ucx")
	return mpich(l) && !onlyUCX && !strings.Contains(l.Details, "ch3:")
}

func openMPI4Overridden(l Library) bool    { return openMPI4(l) && overridesOpenMPI() }
func openMPI4NotOverridden(l Library) bool { return openMPI4(l) && !overridesOpenMPI() }

const mechanismVariable = mcaPrefix + "btl_vader_single_copy_mechanism"

// withEmulatedAtomics tells whether windows on one host can get the component rdma, which needs single copy.
func withEmulatedAtomics(l Library) bool {
	return openMPI4Overridden(l) && configured(mechanismVariable) != "none"
}

func openMPIUntil415(l Library) bool {
	return l.before(OpenMPI, 4, 1) || openMPI4(l) && regexp.MustCompile(`^4\.1\.[0-4](\D|$)`).MatchString(l.Version)
}

func withCheckedReads(Library) bool     { return checksReads() }
func withUncheckedReads(l Library) bool { return openMPI(l) && !checksReads() }

func withULFM(Library) bool { return ULFM() }

func openMPI5WithoutULFM(l Library) bool { return openMPI5(l) && !ULFM() }

// openMPI50 is for the cures that use the library's private functions, which were held against the source of those releases.
func openMPI50(l Library) bool { return l.atLeast(OpenMPI, 5, 0) && l.before(OpenMPI, 5, 1) }

func seesSchedules(l Library) bool { return openMPI50(l) && C.mpiguard_sees_schedules() != 0 }

func withEndedReceives(Library) bool { return endsReceives.Load() }

// Quirks returns those of the linked library.
func Quirks() []Quirk {
	library := Linked()
	own := slices.DeleteFunc(slices.Clone(quirks), func(q Quirk) bool { return !q.applies(library) })
	return append(own, quirksOfCaches(library)...)
}

var faults = sync.OnceValue(func() (all fault) {
	for _, q := range Quirks() {
		all |= q.flag
	}
	return all
})

func has(f fault) bool { return faults()&f != 0 }
