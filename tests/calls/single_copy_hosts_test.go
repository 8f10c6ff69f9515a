//go:build full

package calls

import (
	"testing"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// Ranks 1 and 2 read from one neighbour by single copy, and from the other over TCP.
func TestCheckedReadsOnTwoHosts(t *testing.T) {
	if !harness.IsOpenMPI() {
		t.Skip("this library lacks Open MPI's parameters")
	}
	t.Parallel()
	if !harness.InNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := harness.NewTwoHosts(t)
	p := harness.Uncured(truncatesWhereALongMessageWas, "OMPI_MCA_btl=self,tcp,vader")
	hosts.Start(4, p).Wait().Succeeds().Times(4, "reads are checked: true")
	// Rank 2 is alone on its host, so it cannot try the check.
	harness.Start(t, 3, hosts.OnSlots("a:2,b:1", p), hosts.Settings()...).Wait().Succeeds().Times(3, "reads are checked: false")
}
