package harness

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Command runs in dir, with env added to this process's environment.
func Command(dir string, env []string, words ...string) *exec.Cmd {
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return cmd
}

// Execute returns the output of a command that must succeed.
func Execute(t *testing.T, dir string, env []string, words ...string) string {
	t.Helper()
	r := StartCommand(t, Command(dir, env, words...)).Wait()
	require.Zero(t, r.Status, "the exit status of %q", words)
	return r.Text
}

// InNamespaces runs the calling test again, in namespaces of its own, and tells whether this is that run.
func InNamespaces(t *testing.T, flags ...string) bool {
	if os.Getenv("TEST_IN_NAMESPACES") != "" {
		return true
	}
	args := append(flags, Get(os.Executable()), "-test.run=^"+t.Name()+"$")
	flag.Visit(func(f *flag.Flag) {
		if f.Name == "test.timeout" || f.Name == "test.v" || !strings.HasPrefix(f.Name, "test.") {
			args = append(args, fmt.Sprintf("-%s=%v", f.Name, f.Value))
		}
	})
	ended := StartCommand(t, exec.Command("unshare", args...), append(os.Environ(), "TEST_IN_NAMESPACES=1")...).Wait().Exits(0).Says("PASS")
	if testing.Verbose() {
		t.Log(ended.Text)
	}
	return false
}
