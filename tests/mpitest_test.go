package tests

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMpitest(t *testing.T) {
	t.Parallel()
	binary := t.TempDir() + "/sample.test"
	execute(t, ".", nil, "go", "test", "-c", "-cover", "-o", binary, "./testdata/sample")
	run := func(pattern string, env ...string) result {
		return startCommand(t, command(".", env, binary, "-test.v", "-test.timeout=2m", "-test.run", pattern, "-test.gocoverdir", t.TempDir())).wait()
	}

	run("TestFatal").exits(1).says(`rank 1: sample_test.go:\d+: bad value`, "mpitest: rank 1 failed").times(0, "has not ended")
	run("TestPanic").exits(1).says(`rank 0: .*panic: oops`, "mpitest: rank 0 failed")
	run("TestPasses").exits(0).times(2, `rank \d: .*first on 2`).times(3, `rank \d: .*second on 3`).times(1, "afterwards").says(`coverage: 100\.0%`)
	run("TestSubtests/b").exits(0).times(2, "in b").times(0, "in a")
	run("TestSkips").exits(0).says("--- SKIP: TestSkips", "rank 1: .*no such device")

	run("TestNoDeath").exits(1).says("no rank has died", "never fired")
	run("TestSweepFinds").exits(1).times(2, "mpitest: ").
		says(`Send at sample_test.go:\d+ .* rank 0 left the job hanging\n.*Send at sample_test.go:\d+ .* rank 0 was swallowed`)
	swept := run("TestSweepPasses").exits(0).times(0, "mpitest: ")
	assert.NoDirExists(t, regexp.MustCompile(`folder (.*)`).FindStringSubmatch(swept.text + "folder .")[1])
	run("TestSweepSecondCaller").exits(1).times(1, "mpitest: ").says(`Barrier at sweep_test.go:\d+ in sample.meet, from .* in sample.TestSweepSecondCaller.func1: .* was swallowed`)
	run("TestSweepOwnCheck").exits(1).times(2, "mpitest: ").says(`another error, "the first sum is wrong"\n.* was swallowed`)
	run("TestSweepResumes").exits(1).says(`checkpoint.Save at .* could not be tried`)
	run("TestSweepStartsAfresh|TestSweepWaysToReport").exits(0).times(2, "--- PASS")
	run("TestIdleFault").exits(1).times(1, "mpitest: ").says(`no rank has met the fault "do=ErrQuota"`, `"do=ErrQuota" .* never fired`)

	hung := run("TestHangs", "MPITEST_TIMEOUT= 5 S").exits(1).says("has not ended after 5s", `ranks 0-1 +sleeping .*sample_test.go:\d+`)
	processes := regexp.MustCompile(`process (\d+)`).FindAllStringSubmatch(hung.text, -1)
	assert.Len(t, processes, 2)
	for _, match := range processes {
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", get(strconv.Atoi(match[1]))))
		assert.NotEqual(t, binary, program, "a rank was left running")
	}
}
