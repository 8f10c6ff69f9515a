package ending

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

func TestAFailureThatNoRankTakesIsStillReported(t *testing.T) {
	status, output := inProcess(t, func() {
		synctest.Test(t, func(*testing.T) {
			whoami.Identify(99_999, 100_000)
			SetAbortFuncs(AbortFuncs{EndJob: os.Exit, Relay: func(Termination) bool { println("relayed"); return true }})
			go AbortTogether(exit.Hang, "the effect\n", "a test")
			time.Sleep(5 * time.Second)
			Abort(exit.ByError.WithStatus(7), "the cause\n", "a test")
		})
	})
	assert.Equal(t, 7, status)
	assert.True(t, strings.HasPrefix(output, "relayed\nrelayed\nthe cause\n"), output)
}

func TestTheLowestRanksSpeakFirst(t *testing.T) {
	assert.Zero(t, reportDelay(MostReports-1))
	assert.IsIncreasing(t, []int64{0, int64(reportDelay(MostReports)), int64(reportDelay(64)), int64(reportDelay(99_999))})
}
