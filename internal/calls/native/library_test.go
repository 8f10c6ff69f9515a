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

func TestRelativesOfOpenMPI(t *testing.T) {
	for banner, version := range map[string]string{
		"Open MPI v10.3.1.03rtm0, package: IBM Spectrum MPI, ident: IBM Spectrum MPI": "10.3.1.03rtm0",
		"Open MPI v3.1.0, package: IBM Spectrum MPI, ident: 10.03.01.00rtm0":          "3.1.0",
		"IBM Spectrum MPI 10.4.0.03rtm0":                                              "10.4.0.03rtm0",
		"FUJITSU MPI Library 4.0.0 (4.0.1fj4.0.0)":                                    "4.0.0",
	} {
		l := Identify(banner)
		assert.Equal(t, []string{OpenMPI, string(OpenMPIABI), version}, []string{l.Vendor, string(l.ABI), l.Version}, banner)
		for fault, want := range map[string]bool{"truncated receive": true, "MPI_Waitall hangs": true, "PMIx wants": true, "exit handler": false} {
			assert.Equal(t, want, hasQuirk(l, fault), "%s: %s", banner, fault)
		}
	}
}

func TestEachQuirkHasItsOwnFlag(t *testing.T) {
	var taken fault
	for _, q := range quirks {
		assert.Zero(t, taken&q.flag, q.Fault)
		taken |= q.flag
	}
}

func TestAnUnknownRowFails(t *testing.T) {
	assert.Panics(t, func() { PatternNamed("Alltoallw") })
}
