package project

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// Marks: long, build.
func TestMpitest(t *testing.T) {
	t.Parallel()
	binary := t.TempDir() + "/sample.test"
	harness.Execute(t, ".", nil, "go", "test", "-c", "-cover", "-o", binary, "../testdata/sample")
	run := func(pattern string, env ...string) harness.Result {
		return harness.StartCommand(t, harness.Command(".", env, binary, "-test.v", "-test.timeout=2m", "-test.run", pattern, "-test.gocoverdir", t.TempDir())).Wait()
	}

	run("TestFatal").Exits(1).Says(`rank 1: sample_test.go:\d+: bad value`, "mpitest: rank 1 failed").Times(0, "has not ended")
	run("TestPanic").Exits(1).Says(`rank 0: .*panic: oops`, "mpitest: rank 0 failed")
	run("TestPasses").Exits(0).Times(2, `rank \d: .*first on 2`).Times(3, `rank \d: .*second on 3`).Times(1, "afterwards").Says(`coverage: 100\.0%`)
	run("TestSubtests/b").Exits(0).Times(2, "in b").Times(0, "in a")
	run("TestSkips").Exits(0).Says("--- SKIP: TestSkips", "rank 1: .*no such device")

	run("TestNoDeath").Exits(1).Says("no rank has died", "never fired")
	run("TestSweepFinds").Exits(1).Times(2, "mpitest: ").
		Says(`Send at sample_test.go:\d+ .* rank 0 left the job hanging\n.*Send at sample_test.go:\d+ .* rank 0 was swallowed`)
	swept := run("TestSweepPasses").Exits(0).Times(0, "mpitest: ")
	assert.NoDirExists(t, regexp.MustCompile(`folder (.*)`).FindStringSubmatch(swept.Text + "folder .")[1])
	run("TestSweepSecondCaller").Exits(1).Times(1, "mpitest: ").Says(`Barrier at sweep_test.go:\d+ in sample.meet, from .* in sample.TestSweepSecondCaller.func1: .* was swallowed`)
	run("TestSweepOwnCheck").Exits(1).Times(2, "mpitest: ").Says(`another error, "the first sum is wrong"\n.* was swallowed`)
	run("TestSweepResumes").Exits(1).Says(`checkpoint.Save at .* could not be tried`)
	run("TestSweepStartsAfresh|TestSweepWaysToReport").Exits(0).Times(2, "--- PASS")
	run("TestIdleFault").Exits(1).Times(1, "mpitest: ").Says(`no rank has met the fault "do=ErrQuota"`, `"do=ErrQuota" .* never fired`)

	hung := run("TestHangs", "MPITEST_TIMEOUT= 5 S").Exits(1).Says("has not ended after 5s", `ranks 0-1 +sleeping .*sample_test.go:\d+`)
	processes := regexp.MustCompile(`process (\d+)`).FindAllStringSubmatch(hung.Text, -1)
	assert.Len(t, processes, 2)
	for _, match := range processes {
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", harness.Get(strconv.Atoi(match[1]))))
		assert.NotEqual(t, binary, program, "a rank was left running")
	}
}
