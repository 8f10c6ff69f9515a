package deadline

import (
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOrder(t *testing.T) {
	for reason, order := range map[string][]time.Duration{
		"a rank's output is passed on before others speak of its end": {Forward, News, Drain, Unwind},
		"the roll call outlasts a function's return":                  {Unwind, RollCall},
		"the rank that reports speaks before those that rely on it":   {RollCall + Unwind + Drain + News, Relay},
		"a stalled folder does not delay that report for too long":    {RollCall + Unwind + Drain, Relay},
		"a report is in the file before its abort kills the writer":   {2 * Copy, News},
		"a proof ends a wait in cleanup before patience does":         {Relay, Patience},
		"a launcher is stuck only once every rank has had to exit":    {Abort + Drain, StuckLauncher},
		"a crash has time for its report, its handler and its abort":  {Abort + Unwind + 2*Abort, Crash},
		"both sides look several times before the folder is given up": {4 * Look, Receipt},
		"a launcher may end by itself after a function's return":      {Unwind, Linger},
		"real signals come while there is still time to save":         {Receipt, Startup, Grace},
	} {
		assert.IsIncreasing(t, order, reason)
	}
}

func TestManualListsThem(t *testing.T) {
	all := map[string]time.Duration{
		"Forward": Forward, "News": News, "Drain": Drain, "Unwind": Unwind, "RollCall": RollCall, "Abort": Abort, "Relay": Relay,
		"Patience": Patience, "StuckLauncher": StuckLauncher, "Crash": Crash,
		"Copy": Copy, "Folder": Folder, "Flush": Flush, "Stall": Stall,
		"Look": Look, "Echo": Echo, "Receipt": Receipt, "Linger": Linger, "Kill": Kill, "Startup": Startup, "Grace": Grace,
	}
	source, err := os.ReadFile("deadline.go")
	require.NoError(t, err)
	manual, err := os.ReadFile("../../../docs/architecture.md")
	require.NoError(t, err)
	constants := regexp.MustCompile(`(?m)^\t(\w+) = `).FindAllStringSubmatch(string(source), -1)
	require.Len(t, constants, len(all))
	for _, constant := range constants {
		assert.Contains(t, string(manual), fmt.Sprintf("| `%s` | %g s |", constant[1], all[constant[1]].Seconds()))
	}
}
