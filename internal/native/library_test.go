package native

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func hasQuirk(l Library, fault string) bool {
	return slices.ContainsFunc(quirks, func(q Quirk) bool { return strings.Contains(q.Fault, fault) && q.applies(l) })
}

// These libraries cannot all be installed, so their banners stand in for them.
func TestUnknownLibrariesHaveTheirFamilysFaults(t *testing.T) {
	for banner, want := range map[string][3]bool{
		"MPICH Version:\t4.0.2\nMPICH Release date: x":                   {true, false, false},
		"MPICH Version:      4.1.2":                                      {false, false, false},
		"MPICH Version:      4.2.0":                                      {false, true, false},
		"MPICH Version:      9.0a1":                                      {false, true, false},
		"MVAPICH Version:        4.1":                                    {true, true, false},
		"Intel(R) MPI Library 2021.17 for Linux* OS":                     {true, true, false},
		"MPI VERSION    : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)": {true, true, false},
		"Open MPI v4.1.4, package: Debian OpenMPI":                       {false, false, true},
		"Open MPI v5.0.11, package: Open MPI conda":                      {false, false, false},
		"Open MPI of a site":                                             {false, false, true},
	} {
		l := Identify(banner)
		assert.Equal(t, want, [3]bool{hasQuirk(l, "unsigned integers"), hasQuirk(l, "exit handler"), hasQuirk(l, "MPI_Waitall hangs")}, banner)
	}
}

func TestAnUnknownRowFails(t *testing.T) {
	assert.Panics(t, func() { PatternNamed("Alltoallw") })
}
