//go:build full

package tests

import "testing"

// Ranks 1 and 2 read from one neighbour by single copy, and from the other over TCP.
func TestCheckedReadsOnTwoHosts(t *testing.T) {
	if !isOpenMPI() {
		t.Skip("this library lacks Open MPI's parameters")
	}
	t.Parallel()
	if !inNamespaces(t, "--net", "--uts", "--mount") {
		return
	}
	hosts := newTwoHosts(t)
	p := uncured(truncatesWhereALongMessageWas, "OMPI_MCA_btl=self,tcp,vader")
	hosts.start(4, p).wait().succeeds().times(4, "reads are checked: true")
	// Rank 2 is alone on its host, so it cannot try the check.
	start(t, 3, hosts.onSlots("a:2,b:1", p), hosts.settings()...).wait().succeeds().times(3, "reads are checked: false")
}
