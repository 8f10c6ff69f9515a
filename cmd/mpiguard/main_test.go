package main

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/internal/process/deadline"
)

func TestHelpAndVersionOnEveryCommand(t *testing.T) {
	answer := func(line string) error {
		_, err := dispatch(strings.Fields(line))
		return err
	}
	for _, command := range []string{
		"", "version", "run", "Run -restarts 1", "report", "REPORT dir", "profile -json dir", "trace",
		"checkpoint", "checkpoint ls", "Checkpoint Verify file", "checkpoint export file item",
	} {
		for _, word := range []string{"-h", "-help", "--help"} {
			assert.ErrorIs(t, answer(command+" "+word), flag.ErrHelp, command)
		}
		assert.ErrorIs(t, answer(command+" --version"), errVersion, command)
	}
	for _, line := range []string{"version", "VERSION", "-v", "-V"} {
		assert.ErrorIs(t, answer(line), errVersion, line)
	}
	for _, line := range []string{"help run", "HELP", "checkpoint help"} {
		assert.ErrorIs(t, answer(line), flag.ErrHelp, line)
	}
	assert.ErrorContains(t, answer("report -- -h"), "-h: no such file")
	assert.ErrorContains(t, answer("report one two"), "takes one folder")
	assert.Regexp(t, `^mpiguard \S+ go`, version())
}

func TestALargeJobsLauncherGetsMoreTime(t *testing.T) {
	assert.Less(t, forRanks(deadline.Kill, 64), deadline.Kill+deadline.Look)
	assert.Greater(t, forRanks(deadline.Kill, 100_000), 45*time.Second)
}
