//go:build full

package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
)

// talksToEcho is rank 0 beside testdata/echo.c. Its argument is the option peers, if any.
var talksToEcho = define(func() {
	options := []mpi.Option{mpi.WithErrhandler(errhandler.Return)}
	if len(os.Args) > 3 {
		options = append(options, mpi.WithParam("peers", arg(0)))
	}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		const last = 99
		err := errors.Join(sweepMessages(world), second(comm.Sendrecv(world, []byte{}, 1, last, []byte{}, 1, last)))
		fmt.Println("swept:", err)
		return err
	}, options...)
})

func TestTruncationBesideAProgramInC(t *testing.T) {
	t.Parallel()
	echo := compile(t, "mpicc", "gcc", "testdata/echo.c")
	// What is left uncured is said once, and a receive is no part of it.
	check := func(r result, collectivesAreExposed bool) result {
		r.t.Helper()
		return r.exits(0).says("swept: <nil>").times(truth[int](collectivesAreExposed), "warning: a cure is not in force.*a collective").
			times(0, "truncated receive")
	}
	programs := uncured(talksToEcho, "MPIGUARD_PEERS=off").with(":", "-n", "1").with(uncured(program{echo})...)
	for name, settings := range transports() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "TCP" && hasQuirk("MPI_Finalize can hang over TCP") {
				start(t, 1, programs, settings...).await("swept: <nil>") // That cure needs all ranks, so the job may not end.
				return
			}
			check(launch(t, 1, programs, settings...), isOpenMPI() && name != "UCX")
		})
	}
	if !isOpenMPI() {
		return // Only Open MPI has variables that must match.
	}
	// The launcher sees one program here, so only the option tells of the other.
	script := t.TempDir() + "/by-rank"
	write(t, script, fmt.Sprintf("#!/bin/sh\n[ $OMPI_COMM_WORLD_RANK = 0 ] && exec \"$@\"\nexec %s\n", echo))
	byRank := program{script}.with(talksToEcho.with("off")...)
	check(launch(t, 2, uncured(byRank)), true)
	given := uncured(program{}, "OMPI_MCA_pml_ob1_max_rdma_per_request=0", "OMPI_MCA_btl_vader_single_copy_mechanism=none")
	check(launch(t, 2, given.with(byRank...)), false).succeeds()
	if hasULFM() {
		check(launch(t, 2, tolerant(uncured(byRank))), true).says(`OMPI_MCA_coll=\^han \(it is`, `async_mpi_finalize=1 \(it is`)
	}
}
