package native

// #include "lifecycle.h"
import "C"

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// The implementations that are known by name.
const (
	OpenMPI = "Open MPI"
	MPICH   = "MPICH"
	MVAPICH = "MVAPICH"
	Intel   = "Intel MPI"
)

// ABI is a binary interface: what handles and constants are.
type ABI string

// The binary interfaces.
const (
	OpenMPIABI  ABI = "Open MPI's"
	MPICHABI    ABI = "MPICH's"
	StandardABI ABI = "the MPI 5 standard's"
)

// Library describes the MPI library that the program has loaded, which need not
// be the one that it was built with.
type Library struct {
	// Vendor is one of the known implementations, or else the library's own banner.
	Vendor, Version, Path string
	// Major and Minor are the vendor's version, or zero if that is unknown.
	Major, Minor int
	// ABI is the library's, and Header that of the mpi.h that the program was compiled with.
	ABI, Header ABI
	// Details is the rest of its banner.
	Details string
}

// Linked returns the loaded library. It works before Init.
var Linked = sync.OnceValue(func() Library {
	buf := make([]C.char, 1<<16) // The header's limit may be another library's.
	var length C.int
	C.MPI_Get_library_version(&buf[0], &length)
	library := Identify(C.GoString(&buf[0]))
	library.Path = C.GoString(C.mpiguard_library_path())
	library.Header = [...]ABI{C.MPIGUARD_ABI_MPICH: MPICHABI, C.MPIGUARD_ABI_OPEN_MPI: OpenMPIABI, C.MPIGUARD_ABI_STANDARD: StandardABI}[C.MPIGUARD_ABI]
	if C.mpiguard_has_standard_abi() != 0 {
		library.ABI = StandardABI
	}
	return library
})

// Identify reads what MPI_Get_library_version says.
func Identify(text string) Library {
	banner, details, _ := strings.Cut(text, "\n")
	library := Library{Vendor: strings.TrimSpace(banner), Details: details, ABI: MPICHABI}
	// Others, such as Cray's, name MPICH further on, but have versions of their own.
	for start, vendor := range map[string]string{OpenMPI: OpenMPI, MPICH: MPICH, MVAPICH: MVAPICH, "Intel(R) MPI": Intel} {
		if strings.HasPrefix(banner, start) {
			library.Vendor = vendor
		}
	}
	if strings.Contains(banner, OpenMPI) {
		library.Vendor, library.ABI = OpenMPI, OpenMPIABI
	}
	match := regexp.MustCompile(`(\d+)\.(\d+)[\w.]*`).FindStringSubmatch(banner)
	if match != nil {
		library.Version = match[0]
		library.Major, _ = strconv.Atoi(match[1])
		library.Minor, _ = strconv.Atoi(match[2])
	}
	// These are built on Open MPI, and their own numbers do not say on which version.
	if strings.Contains(banner, "Spectrum MPI") || strings.HasPrefix(strings.ToUpper(banner), "FUJITSU MPI") {
		library.Vendor, library.ABI, library.Major, library.Minor = OpenMPI, OpenMPIABI, 0, 0
	}
	return library
}

// atLeast tells whether the library is known to be that version of vendor's, or a later one.
func (l Library) atLeast(vendor string, major, minor int) bool {
	return l.Vendor == vendor && (l.Major > major || l.Major == major && l.Minor >= minor)
}

// before tells whether it is known to be an earlier one.
func (l Library) before(vendor string, major, minor int) bool {
	return l.Vendor == vendor && l.Major > 0 && !l.atLeast(vendor, major, minor)
}
