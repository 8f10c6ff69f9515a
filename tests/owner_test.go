//go:build full && install

package tests

import "testing"

func TestCMainProgram(t *testing.T) {
	t.Parallel()
	library := t.TempDir() + "/plugin.so"
	execute(t, ".", nil, "go", "build", "-buildmode=c-shared", "-o", library, "./testdata/plugin")
	// The launcher's environment has the cures, because this process has applied them.
	owner := program{"env", "-u", "OMPI_MCA_btl_self_flags", compile(t, "mpicc", "gcc", "testdata/owner.c"), library}
	launch(t, 2, owner).exits(0).times(2, "Go counts 2").times(truth[int](isOpenMPI()), "warning: .*must be set .*OMPI_MCA_btl_self_flags=")
}
