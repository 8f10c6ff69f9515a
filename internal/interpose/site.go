package interpose

/*
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

static Dl_info locate(uintptr_t address) {
	Dl_info info = {0};
	dladdr((void *)address, &info);
	return info;
}
*/
import "C"

import (
	"path/filepath"
	"strings"
	"sync"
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
	info := C.locate(C.uintptr_t(address - 1))
	library, _, _ := strings.Cut(filepath.Base(C.GoString(info.dli_fname)), ".so")
	function := C.GoString(info.dli_sname)
	switch {
	case info.dli_fbase == nil, info.dli_fbase == C.locate(goCode()).dli_fbase:
		if strings.HasPrefix(function, "_cgo") {
			function = ""
		}
		return Site{Library: "the program's C code", Function: function}
	case strings.HasPrefix(library, "libmpi_mpifh"), strings.HasPrefix(library, "libmpi_usempi"), library == "libmpifort", library == "libmpichfort":
		return Site{Library: "Fortran code", isBinding: true}
	}
	return Site{Library: library, Function: function}
}
