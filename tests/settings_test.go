package tests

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
		"MPIGUARD_FATAL_SIGNALS=KILL": "fatal_signals .*ABRT, BUS", "MPIGUARD_PEERS=0-x": `peers .*"0-x" is neither a rank.*such as 0-63,128`,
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

var showsCures = defineRun(func(_ context.Context, world *comm.Comm) error {
	for _, quirk := range mpi.Library().Quirks {
		if variable, _, _ := strings.Cut(quirk.Setting, "="); variable != "" && world.Rank() == 0 {
			fmt.Printf("%s=%s cured %v\n", variable, os.Getenv(variable), quirk.Cured)
		}
	}
	fmt.Println("ULFM", ulfm.Available())
	return nil
})

// uncured starts p without the cures that this process has put into its environment.
func uncured(p program, settings ...string) program {
	words := []string{"env"}
	for _, variable := range []string{"OMPI_MCA_pml_ob1_max_rdma_per_request", "OMPI_MCA_btl_self_flags", "OMPI_MCA_osc_rdma_priority", "UCX_RCACHE_ENABLE"} {
		words = append(words, "-u", variable)
	}
	return p.flagged(append(words, settings...)...)
}

func TestCuresMeetTheSitesSettings(t *testing.T) {
	t.Parallel()
	const warning = "warning: a cure is not in force"
	launch(t, 2, uncured(showsCures)).succeeds().says("UCX_RCACHE_ENABLE=n cured true").times(0, "cured false")
	launch(t, 2, uncured(showsCures, "UCX_RCACHE_ENABLE=try")).exits(0).times(1, warning+".*UCX_RCACHE_ENABLE").says("=try cured false")
	if !isOpenMPI() {
		return
	}
	home := func(text string) string {
		dir := t.TempDir()
		require.NoError(t, errors.Join(os.Mkdir(dir+"/.openmpi", 0o777), os.WriteFile(dir+"/.openmpi/mca-params.conf", []byte(text), 0o666)))
		return "HOME=" + dir
	}
	launch(t, 2, uncured(showsCures, home("pml_ob1_max_rdma_per_request = 2 # fast\n"), withSingleCopy[1])).exits(0).times(1, warning+".*max_rdma_per_request")
	if !hasULFM() {
		return
	}
	launch(t, 2, tolerant(uncured(showsCures, "OMPI_MCA_coll=han,basic,libnbc,self,ftagree"))).exits(0).times(1, warning+".*coll")
	launch(t, 2, tolerant(showsCures)).succeeds().says(`coll=\^hcoll,portals4,han cured true`)
	launch(t, 2, tolerant(uncured(showsCures, "OMPI_MCA_coll=^hcoll"))).succeeds().says(`coll=\^hcoll,han cured true`)
	launch(t, 2, showsCures.flagged("--mca", "mpi_ft_enable", "yes")).succeeds().times(2, "ULFM true")
}
