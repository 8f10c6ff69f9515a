//go:build full

package calls

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// talksToEcho is rank 0 beside testdata/echo.c. Its argument is the option peers, if any.
var talksToEcho = harness.Define(func() {
	options := []mpi.Option{mpi.WithErrhandler(errhandler.Return)}
	if len(os.Args) > 3 {
		options = append(options, mpi.WithParam("peers", harness.Arg(0)))
	}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		const last = 99
		err := errors.Join(sweepMessages(world), harness.Second(comm.Sendrecv(world, []byte{}, 1, last, []byte{}, 1, last)))
		fmt.Println("swept:", err)
		return err
	}, options...)
})

func TestTruncationBesideAProgramInC(t *testing.T) {
	t.Parallel()
	echo := harness.Compile(t, "mpicc", "gcc", "../testdata/echo.c")
	// What is left uncured is said once, and a receive is no part of it.
	check := func(r harness.Result, collectivesAreExposed bool) harness.Result {
		r.T.Helper()
		return r.Exits(0).Says("swept: <nil>").Times(harness.Truth[int](collectivesAreExposed), "warning: a cure is not in force.*a collective").
			Times(0, "truncated receive")
	}
	programs := harness.Uncured(talksToEcho, "MPIGUARD_PEERS=off").With(":", "-n", "1").With(harness.Uncured(harness.Program{echo})...)
	for name, settings := range transports() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "TCP" && harness.HasQuirk("MPI_Finalize can hang over TCP") {
				harness.Start(t, 1, programs, settings...).Await("swept: <nil>") // That cure needs all ranks, so the job may not end.
				return
			}
			check(harness.Launch(t, 1, programs, settings...), harness.IsOpenMPI() && name != "UCX")
		})
	}
	if !harness.IsOpenMPI() {
		return // Only Open MPI has variables that must match.
	}
	// The launcher sees one program here, so only the option tells of the other.
	script := t.TempDir() + "/by-rank"
	harness.Write(t, script, fmt.Sprintf("#!/bin/sh\n[ $OMPI_COMM_WORLD_RANK = 0 ] && exec \"$@\"\nexec %s\n", echo))
	byRank := harness.Program{script}.With(talksToEcho.With("off")...)
	check(harness.Launch(t, 2, harness.Uncured(byRank)), true)
	given := harness.Uncured(harness.Program{}, "OMPI_MCA_pml_ob1_max_rdma_per_request=0", "OMPI_MCA_btl_vader_single_copy_mechanism=none")
	check(harness.Launch(t, 2, given.With(byRank...)), false).Succeeds()
	if harness.HasULFM() {
		check(harness.Launch(t, 2, harness.Tolerant(harness.Uncured(byRank))), true).Says(`OMPI_MCA_coll=\^han \(it is`, `async_mpi_finalize=1 \(it is`)
	}
}
