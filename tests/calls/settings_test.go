package calls

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, harness.ShowsSettings, "MPIGUARD_CHECK= True ", "MPIGUARD_FATAL_SIGNALS=sigsegv, 11;bus", "mpiguard_errhandler=MPI_ERRORS_RETURN",
		"MPIGUARD_POLL_INTERVAL=1s", "MPIGUARD_HANG_REPORT=Off", "MPIGUARD_CHEK=on", "MPIGUARD_DEBUG=1").Exits(0).
		Says("1: check=on from environment", "1: fatal_signals=SEGV,BUS from", "1: errhandler=return from", "1: poll_interval=5ms from option",
			"1: hang_report=off from", "1: peers=on from default", `level=DEBUG msg="poller started" rank=1`).
		Times(1, "warning: MPIGUARD_CHEK is not a setting")
}

func TestBadSettings(t *testing.T) {
	for variable, want := range map[string]string{
		"MPIGUARD_ERRHANDLER=ignore": "errhandler .*ignore.*fatal, return or throw", "MPIGUARD_HANG_REPORT=60": "hang_report .*with a unit",
		"MPIGUARD_FATAL_SIGNALS=KILL": "fatal_signals .*ABRT, BUS", "MPIGUARD_PEERS=0-x": `peers .*"0-x" is neither a rank.*such as 0-63,128`,
	} {
		t.Run(variable, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 2, harness.Hello, variable).Exits(1).Says("mpiguard: rank .*Init.*"+want).Times(0, "hello")
		})
	}
}

func TestRankZerosSettingsCount(t *testing.T) {
	t.Parallel()
	first := harness.ShowsSettings.Flagged("env", "MPIGUARD_CHECK=on", "MPIGUARD_HANG_TIMEOUT=90s")
	harness.Launch(t, 1, first.With(":", "-n", "1").With(harness.ShowsSettings...)).Succeeds().Says("1: check=on from rank 0", "1: hang_timeout=1m30s from rank 0")
}

var showsCures = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	for _, quirk := range mpi.Library().Quirks {
		if variable, _, _ := strings.Cut(quirk.Setting, "="); variable != "" && world.Rank() == 0 {
			fmt.Printf("%s=%s cured %v\n", variable, os.Getenv(variable), quirk.Cured)
		}
	}
	fmt.Println("ULFM", ulfm.Available())
	return nil
})

func TestCuresMeetTheSitesSettings(t *testing.T) {
	t.Parallel()
	const warning = "warning: a cure is not in force"
	harness.Launch(t, 2, harness.Uncured(showsCures)).Succeeds().Says("UCX_RCACHE_ENABLE=n cured true").Times(0, "cured false")
	harness.Launch(t, 2, harness.Uncured(showsCures, "UCX_RCACHE_ENABLE=try")).Exits(0).Times(1, warning+".*UCX_RCACHE_ENABLE").Says("=try cured false")
	if !harness.IsOpenMPI() {
		return
	}
	home := func(text string) string {
		dir := t.TempDir()
		require.NoError(t, errors.Join(os.Mkdir(dir+"/.openmpi", 0o777), os.WriteFile(dir+"/.openmpi/mca-params.conf", []byte(text), 0o666)))
		return "HOME=" + dir
	}
	harness.Launch(t, 2, harness.Uncured(showsCures, home("pml_ob1_max_rdma_per_request = 2 # fast\n"), withSingleCopy[1])).Exits(0).Times(1, warning+".*max_rdma_per_request")
	if !harness.HasULFM() {
		return
	}
	harness.Launch(t, 2, harness.Tolerant(harness.Uncured(showsCures, "OMPI_MCA_coll=han,basic,libnbc,self,ftagree"))).Exits(0).Times(1, warning+".*coll")
	harness.Launch(t, 2, harness.Tolerant(showsCures)).Succeeds().Says(`coll=\^hcoll,portals4,han cured true`)
	harness.Launch(t, 2, harness.Tolerant(harness.Uncured(showsCures, "OMPI_MCA_coll=^hcoll"))).Succeeds().Says(`coll=\^hcoll,han cured true`)
	harness.Launch(t, 2, showsCures.Flagged("--mca", "mpi_ft_enable", "yes")).Succeeds().Times(2, "ULFM true")
}
