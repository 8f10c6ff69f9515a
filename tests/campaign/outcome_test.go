package campaign

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

// job is one that has ended.
type job struct {
	plan         *plan
	surroundings surroundings
	fault        *fault
	status       int
	text         string
}

func (j job) says(pattern string) bool { return regexp.MustCompile(pattern).MatchString(j.text) }

// judge checks the promises that hold for the job, and names its outcome.
func (j job) judge(t *testing.T) (outcome string) {
	p, f := j.plan, j.fault
	switch {
	case f == nil, j.status == 0 && !j.says(struck) && !j.says(startedAgain):
		assert.Zero(t, j.status, "the status of a correct job")
		assert.Equal(t, p.ranks, strings.Count(j.text, finished), "the ranks that finished")
		assert.False(t, j.says(`(?m)^mpiguard:`), "a correct job gets no report")
		return "correct"
	case j.says(startedAgain):
		j.checkCause(t)
		assert.True(t, j.mayRestart(), "only a death or a hang is restarted")
		assert.Zero(t, j.status, "the status of the second attempt")
		assert.Equal(t, p.ranks, strings.Count(j.text, finishedAgain), "the ranks that finished the second attempt")
		return "restarted"
	case j.status == 0 && f.fail == nil:
		assert.True(t, (f.name == "skipped Free" || f.name == "skipped Wait") && j.says("warning: leak"), "only a skipped Free or Wait may end in a warning")
		return "leaks listed"
	case j.status == 0:
		assert.True(t, j.mayRecover(), "status 0 takes a recovery")
		assert.GreaterOrEqual(t, strings.Count(j.text, finished), max(p.ranks-len(f.victims), 1), "the ranks that finished")
		return "recovered"
	}
	j.checkCause(t)
	assert.False(t, j.surroundings.start == supervised && j.mustRestart(), "a death or a hang is restarted")
	if f.status != 0 && !j.launcherWasKilled() && (p.usesRun || f.name == "MPI_Abort") && !f.outsideMPI() && !j.mayRecover() {
		assert.Equal(t, f.status, j.status, "the status")
	}
	return "ended with the cause"
}

func (j job) checkCause(t *testing.T) {
	f := j.fault
	// Outside MPI a silent end is the launcher's to tell of.
	assert.True(t, j.says(f.says) || f.outsideMPI() && f.says != cause, "the output should match %q", f.says)
	assert.False(t, f.fail != nil && j.says(errWrongData.Error()), "a failure must not turn into wrong data")
}

func (j job) mayRecover() bool { return j.plan.tolerant && j.plan.recovers && j.fault.kills }

// launcherWasKilled allows for the launcher of a job under ULFM, which can deadlock.
func (j job) launcherWasKilled() bool {
	return j.plan.tolerant && (j.status == -1 || j.surroundings.start == inScript && j.status == 128+int(syscall.SIGKILL))
}

func (j job) mustRestart() bool {
	return j.fault.name == "KILL" && !j.fault.outsideMPI() || j.fault.fail == nil && j.says(hangReport)
}

// mayRestart adds what can count as a death: a crash, a panic in ulfm.Run, an exit
// whose status the launcher has lost, and an end of which there is no record.
func (j job) mayRestart() bool {
	f := j.fault
	exits := f.says == unfinalized || f.name == "log.Fatal"
	return j.mustRestart() || f.name == "SEGV" || j.mayRecover() || exits || f.outsideMPI()
}
