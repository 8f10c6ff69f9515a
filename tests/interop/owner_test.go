//go:build full && install

package interop

import (
	"testing"

	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestGoAsALibrary(t *testing.T) {
	t.Parallel()
	library := t.TempDir() + "/plugin.so"
	harness.Execute(t, ".", nil, "go", "build", "-buildmode=c-shared", "-o", library, "../testdata/plugin")
	keepsItsHandlers := func(r harness.Result) harness.Result {
		return r.Exits(0).Times(2, "Go counts 2").Times(2, "while Go runs, the host gets 8 signals").Times(2, "after Finalize, the host gets 8 signals")
	}
	t.Run("C", func(t *testing.T) {
		// The launcher's environment has the cures, because this process has applied them.
		owner := harness.Program{"env", "-u", "OMPI_MCA_pml_ob1_max_rdma_per_request", harness.Compile(t, "mpicc", "gcc", "../testdata/owner.c"), library}
		keepsItsHandlers(harness.Launch(t, 2, owner)).Times(harness.Truth[int](harness.IsOpenMPI()), "warning: .*must be set .*OMPI_MCA_pml_ob1_max_rdma_per_request=")
	})
	t.Run("linked", func(t *testing.T) {
		for _, order := range [][]string{{library, mpi.Library().Path}, {mpi.Library().Path, library}} {
			host := harness.Compile(t, "mpicc", "gcc", append([]string{"-Wl,--no-as-needed", "../testdata/owner.c"}, order...)...)
			harness.Launch(t, 2, harness.Program{host, library}).Exits(0).Times(2, "Go counts 2")
		}
	})
	t.Run("Python", func(t *testing.T) {
		needDebiansOpenMPI(t, "mpi4py")
		// Python starts MPI, so the job must be given the cures that Init would otherwise name.
		python := harness.Program{"env", "OMPI_MCA_pml_ob1_max_rdma_per_request=0", "OMPI_MCA_btl_vader_single_copy_mechanism=none", "/usr/bin/python3"}
		keepsItsHandlers(harness.Launch(t, 2, python.With("../testdata/host.py", library))).Succeeds()
		harness.Launch(t, 1, python.With("../testdata/late.py", library)).Succeeds().Says("the child ends with -15", "Go recovers: 1")
	})
}
