package tests

import (
	"context"
	"fmt"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

var showsSettings = defineRun(func(_ context.Context, world *comm.Comm) error {
	for _, p := range mpi.Params() {
		fmt.Printf("%d: %s=%s from %s\n", world.Rank(), p.Name, p.Value, p.Source)
	}
	return nil
}, mpi.WithParam(" Poll-Interval", "5 MS"))

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	launch(t, 2, showsSettings, "MPIGUARD_CHECK= True ", "MPIGUARD_FATAL_SIGNALS=sigsegv, 11;bus", "mpiguard_errhandler=MPI_ERRORS_RETURN",
		"MPIGUARD_POLL_INTERVAL=1s", "MPIGUARD_HANG_REPORT=Off", "MPIGUARD_CHEK=on", "MPIGUARD_DEBUG=1").exits(0).
		says("1: check=on from environment", "1: fatal_signals=SEGV,BUS from", "1: errhandler=return from", "1: poll_interval=5ms from option",
			"1: hang_report=off from", "1: peers=on from default", `level=DEBUG msg="poller started" rank=1`).
		times(1, "warning: MPIGUARD_CHEK is not a setting")
}

func TestBadSettings(t *testing.T) {
	for variable, want := range map[string]string{
		"MPIGUARD_ERRHANDLER=ignore": "errhandler .*ignore.*fatal, return or throw", "MPIGUARD_HANG_REPORT=60": "hang_report .*with a unit",
		"MPIGUARD_FATAL_SIGNALS=KILL": "fatal_signals .*ABRT, BUS", "MPIGUARD_PEERS=2": "peers .*on, true",
	} {
		t.Run(variable, func(t *testing.T) {
			t.Parallel()
			launch(t, 2, hello, variable).exits(1).says("mpiguard: rank .*Init.*"+want).times(0, "hello")
		})
	}
}

func TestRankZerosSettingsCount(t *testing.T) {
	t.Parallel()
	first := showsSettings.flagged("env", "MPIGUARD_CHECK=on", "MPIGUARD_HANG_TIMEOUT=90s")
	launch(t, 1, first.with(":", "-n", "1").with(showsSettings...)).succeeds().says("1: check=on from rank 0", "1: hang_timeout=1m30s from rank 0")
}
