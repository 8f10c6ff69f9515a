//go:build full && install

package tests

import (
	"testing"

	"github.com/mpiguard/mpiguard/mpi"
)

func TestGoAsALibrary(t *testing.T) {
	t.Parallel()
	library := t.TempDir() + "/plugin.so"
	execute(t, ".", nil, "go", "build", "-buildmode=c-shared", "-o", library, "./testdata/plugin")
	keepsItsHandlers := func(r result) result {
		return r.exits(0).times(2, "Go counts 2").times(2, "while Go runs, the host gets 8 signals").times(2, "after Finalize, the host gets 8 signals")
	}
	t.Run("C", func(t *testing.T) {
		// The launcher's environment has the cures, because this process has applied them.
		owner := program{"env", "-u", "OMPI_MCA_pml_ob1_max_rdma_per_request", compile(t, "mpicc", "gcc", "testdata/owner.c"), library}
		keepsItsHandlers(launch(t, 2, owner)).times(truth[int](isOpenMPI()), "warning: .*must be set .*OMPI_MCA_pml_ob1_max_rdma_per_request=")
	})
	t.Run("linked", func(t *testing.T) {
		for _, order := range [][]string{{library, mpi.Library().Path}, {mpi.Library().Path, library}} {
			host := compile(t, "mpicc", "gcc", append([]string{"-Wl,--no-as-needed", "testdata/owner.c"}, order...)...)
			launch(t, 2, program{host, library}).exits(0).times(2, "Go counts 2")
		}
	})
	t.Run("Python", func(t *testing.T) {
		needDebiansOpenMPI(t, "mpi4py")
		keepsItsHandlers(launch(t, 2, program{"/usr/bin/python3", "testdata/host.py", library})).succeeds()
		launch(t, 1, program{"/usr/bin/python3", "testdata/late.py", library}).succeeds().says("the child ends with -15", "Go recovers: 1")
	})
}
