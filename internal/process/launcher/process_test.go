package launcher

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startShell returns a shell with an awkward name, once that has a trap and a child.
func startShell(t *testing.T) (*exec.Cmd, State) {
	path := filepath.Join(t.TempDir(), "a) Z (b")
	require.NoError(t, os.Symlink("/bin/sh", path))
	cmd := exec.CommandContext(t.Context(), path, "-c", "trap : USR1; (echo ready; exec cat); exit")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "NOT_MARK=no", "MARK=yes"}
	return cmd, started(t, cmd)
}

// started returns once the command has printed a line.
func started(t *testing.T, cmd *exec.Cmd) State {
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	require.True(t, bufio.NewScanner(output).Scan())
	shell, found := Find(cmd.Process.Pid)
	require.True(t, found)
	return shell
}

func TestWhatIsKnownOfAProcess(t *testing.T) {
	cmd, shell := startShell(t)
	assert.Equal(t, State{shell.Process, "a) Z (b", os.Getpid(), syscall.Getpgrp(), false, false}, shell)
	assert.Equal(t, "yes", shell.Environment()("MARK"))
	assert.True(t, shell.Catches(syscall.SIGUSR1))
	assert.False(t, shell.Catches(syscall.SIGUSR2))
	assert.Equal(t, Self(), shell.Ancestors()[0].Process)
	assert.Equal(t, []State{shell}, Self().Children())
	assert.Len(t, Self().Descendants(), 2)

	shell.Signal(syscall.SIGKILL)
	assert.Eventually(t, func() bool { return !shell.Alive() }, time.Minute, time.Millisecond, "it has ended, though nobody has collected it")
	assert.ErrorContains(t, cmd.Wait(), "killed")
}

func TestSignalSparesALaterProcessWithTheSameID(t *testing.T) {
	cmd, shell := startShell(t)
	Process{shell.PID, "1"}.Signal(syscall.SIGKILL)
	shell.Signal(syscall.SIGTERM)
	assert.ErrorContains(t, cmd.Wait(), "terminated")
}

func TestStartsGoPrograms(t *testing.T) {
	dir := t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(self, dir+"/solver"))
	for line, want := range map[string]bool{
		"-n 2 ./solver sleep": true, "-n 2 env A=1 solver": true, "-n 1 " + self + " : -n 1 solver": true,
		"-n 2 sh ./solver": false, "-n 1 ./solver : -n 1 sleep": false, "-n 2 ./elsewhere": false,
	} {
		// The shell stands for a launcher, and waits for its input.
		cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", "echo; read -r _"}, strings.Fields(line)...)...)
		cmd.Dir = dir
		assert.Equal(t, want, started(t, cmd).StartsGoPrograms(), line)
		require.NoError(t, cmd.Process.Kill())
		assert.Error(t, cmd.Wait())
	}
}
