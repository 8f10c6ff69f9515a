package interpose

// #include "../native/signals.h"
import "C"

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Site is where foreign code has made a call.
type Site struct {
	// Function is empty unless the library exports it.
	Library, Function string
	// isBinding says that it is a part of the MPI library, which stands between us and the caller.
	isBinding bool
}

func (s Site) String() string {
	if s.Function == "" {
		return s.Library
	}
	return s.Library + " (" + s.Function + ")"
}

// sites spares the loader's search, which goes through all of a library's symbols.
var sites sync.Map

// SiteOf names a return address.
func SiteOf(address uintptr) Site {
	if site, known := sites.Load(address); known {
		return site.(Site)
	}
	site := findSite(address)
	sites.Store(address, site)
	return site
}

func findSite(address uintptr) Site {
	frame := native.Locate(address - 1)
	library, function := libraryName(frame.File), frame.Symbol
	switch {
	case frame.Base() == 0, frame.Base() == native.Locate(uintptr(C.mpiguard_go_start)).Base():
		if strings.HasPrefix(function, "_cgo") {
			function = ""
		}
		return Site{Library: "the program's C code", Function: function}
	case isFortranBinding(library):
		return Site{Library: fortranCallers(), isBinding: true}
	}
	return Site{Library: library, Function: function}
}

func libraryName(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".so")
	return name
}

func isFortranBinding(library string) bool {
	return strings.HasPrefix(library, "libmpi_mpifh") || strings.HasPrefix(library, "libmpi_usempi") || library == "libmpifort" || library == "libmpichfort"
}

// fortranCallers names the libraries that use Fortran's binding, since a wrapper's return address shows only the binding itself.
func fortranCallers() string {
	memory, _ := os.ReadFile("/proc/self/maps")
	var names []string
	for mapping := range strings.Lines(string(memory)) {
		_, path, _ := strings.Cut(strings.TrimSpace(mapping), " /")
		name := libraryName(path)
		if strings.Contains(mapping, " r-xp ") && !isFortranBinding(name) && callsFortranBinding("/"+path) {
			names = append(names, name)
		}
	}
	if names == nil {
		return "Fortran code"
	}
	slices.Sort(names)
	return "Fortran code of " + strings.Join(slices.Compact(names), " or ")
}

func callsFortranBinding(path string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	needed, _ := file.ImportedLibraries()
	if !slices.ContainsFunc(needed, func(library string) bool { return isFortranBinding(libraryName(library)) }) {
		return false
	}
	symbols, _ := file.ImportedSymbols()
	return slices.ContainsFunc(symbols, func(s elf.ImportedSymbol) bool { return strings.HasPrefix(s.Name, "mpi_") })
}
