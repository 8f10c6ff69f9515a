package native

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestGODEBUGIsReadAsGoDoes(t *testing.T) {
	for godebug, want := range map[string]PageHazard{
		"madvdontneed=0": NoHazard, "a=1,madvdontneed=1,,madvdontneed=-00,b": NoHazard, "madvdontneed=0,madvdontneed=x": NoHazard,
		"madvdontneed=0,madvdontneed=4294967297": NoHazard, "madvdontneed=0,disablethp=1,harddecommit=1,harddecommit=0": NoHazard,
		"": DropsPages, "madvdontneed=0,madvdontneed=2": DropsPages, "a=1, madvdontneed=0": DropsPages, "MADVDONTNEED=0": DropsPages,
		"madvdontneed=": DropsPages, "madvdontneed=0 ": DropsPages, "madvdontneed=0,harddecommit=1": RemapsPages, "efence=1,madvdontneed=0": RemapsPages,
	} {
		assert.Equal(t, want, hazardOf(godebug, "go1.26.0"), "%q", godebug)
	}
	assert.Equal(t, RemapsPages, hazardOf("madvdontneed=0", "go1.26.0-X:arenas"))
}

func TestTheProbeOfOldKernels(t *testing.T) {
	pages, err := unix.Mmap(-1, 0, 2*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(pages)) }()
	assert.Equal(t, kernelKeepsPinnedPages(), reclaimSparesHeldPage(pages))
	// MADV_FREE fails on locked memory, as it does on a kernel without it.
	require.NoError(t, unix.Mlock(pages))
	assert.False(t, reclaimSparesHeldPage(pages))
}

func TestMVAPICHsOwnCache(t *testing.T) {
	for banner, want := range map[string][2]bool{
		"MVAPICH2 Version      :\t2.3.7\nMVAPICH2 Device       :\tch3:mrail": {true, false},
		"MVAPICH Version:\t3.0\nMVAPICH Device:\tch3:mrail":                  {false, true},
		"MVAPICH Version:\t4.1\nMVAPICH Device:\tch4:ucx":                    {false, false},
		"MPICH Version:\t2.3": {false, false},
	} {
		assert.Equal(t, want, [2]bool{mvapich2(Identify(banner)), mvapichOnVerbs(Identify(banner))}, banner)
	}
}
