package tests

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
)

func checkpointTool(t *testing.T, args ...string) result {
	t.Helper()
	return tool(t, append([]string{"checkpoint"}, args...)...)
}

// changedAt returns a file's bytes with one bit changed. A negative place counts from the end.
func changedAt(path string, place int) string {
	data := get(os.ReadFile(path))
	data[(place+len(data))%len(data)] ^= 1
	return string(data)
}

func TestCheckpointToolReadsEveryVersion(t *testing.T) {
	t.Parallel()
	for i, path := range get(filepath.Glob("testdata/version*.checkpoint")) {
		checkpointTool(t, "ls", path).succeeds().says(fmt.Sprintf("format version %d,", i+1))
		checkpointTool(t, " Verify", path).succeeds().says("all whole")
	}
	checkpointTool(t, "ls", versionOne).says(`step +int64 +single +8\n`, `größe +bool +3 +3\n`, `none +int8 +0 +0\n`)
	checkpointTool(t, "ls", versionThree).says(`bodies +tests.body +5 +160\n`, `plate +int32 +2x3 +24\n`, `notes +encoded tests.runNotes +single`, `boxes +per-rank \S+ +2 `)
}

var savesRichState = defineRun(func(_ context.Context, world *comm.Comm) error {
	return checkpoint.Save(world, arg(0), savedRichState(world).items()...)
})

func TestCheckpointToolFindsDamage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i, data := range []string{"", "some text", textOf(versionTwo)[:100], textOf(versionTwo)[:680], textOf(versionTwo) + "x", changedAt(versionTwo, 11), changedAt(versionTwo, 40)} {
		path := fmt.Sprint(dir, "/", i)
		write(t, path, data)
		for _, args := range [][]string{{"ls", path}, {"verify", path}, {"export", path, "plate", dir + "/out.npy"}} {
			checkpointTool(t, args...).exits(1).says(`^mpiguard: ".*": unusable checkpoint: .*\n$`)
		}
	}
	assert.NoFileExists(t, dir+"/out.npy")
	must(syscall.Mkfifo(dir+"/pipe", 0o666))
	checkpointTool(t, "ls", dir+"/pipe").exits(1).says("no regular file")
	checkpointTool(t, "ls", dir+"/absent").exits(1).says("no such file")

	// As the generations of one series, a change of each byte needs only one command.
	newest := dir + "/newest"
	launch(t, 1, savesRichState.with(newest)).succeeds()
	size := len(textOf(newest))
	for place := range size {
		write(t, generationIn(dir, place+1), changedAt(newest, place))
	}
	checkpointTool(t, "verify", dir).exits(1).times(size, "unusable checkpoint").times(0, "all whole").says("padding")
}

func generationIn(folder string, number int) string {
	return fmt.Sprintf("%s/generation-%012d.checkpoint", folder, number)
}

func TestCheckpointToolOnAFolder(t *testing.T) {
	t.Parallel()
	dir, out := t.TempDir(), t.TempDir()+"/out.npy"
	write(t, dir+"/notes.txt", "not ours")
	checkpointTool(t, "verify", dir).exits(1).says("holds no generation")
	write(t, generationIn(dir, 9), textOf(versionOne))
	write(t, generationIn(dir, 10), textOf(versionTwo))
	checkpointTool(t, "ls", dir).succeeds().says(`(?s)09.checkpoint.*grid.*10.checkpoint.*plate`)
	checkpointTool(t, "verify", dir+"/").succeeds().times(2, "all whole")
	checkpointTool(t, "export", dir, "plate", out).exits(0).says("taking .*10.checkpoint")
	checkpointTool(t, "export", dir, "grid", out).exits(1).says(`no item "grid"`)
	write(t, generationIn(dir, 10), changedAt(versionTwo, -1))
	checkpointTool(t, "verify", dir).exits(1).says(`09.checkpoint.*all whole`, `10.checkpoint.*"plate" is damaged`)
	checkpointTool(t, "export", dir, "grid", out).exits(0).says("passing over .*10.checkpoint", "taking .*09.checkpoint")
	// As for Load, a link that leads nowhere is a damaged generation, and a folder is none.
	must(os.Symlink("nowhere", generationIn(dir, 8)))
	must(os.Symlink("nowhere", generationIn(dir, 11)))
	must(os.Mkdir(generationIn(dir, 12), 0o777))
	checkpointTool(t, "export", dir, "grid", out).exits(0).says("passing over .*11.checkpoint", "taking .*09.checkpoint").times(0, "12.checkpoint")
	for _, action := range []string{"ls", "verify"} {
		checkpointTool(t, action, dir).exits(1).says("08.checkpoint.*no such file", "11.checkpoint.*no such file").times(0, "12.checkpoint")
	}
	must(os.Remove(generationIn(dir, 9)))
	checkpointTool(t, "export", dir, "bodies", out).exits(1).says("no generation .* is whole")
}

func TestCheckpointToolHarmsNothingWhenItFails(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	files := map[string]string{"state.npy": textOf(versionThree), "damaged": changedAt(versionTwo, -1), "old.npy": "old", "old.vti": "old"}
	for name, text := range files {
		write(t, dir+"/"+name, text)
	}
	must(os.Symlink("state.npy", dir+"/link.npy"))
	must(os.Mkdir(dir+"/folder.npy", 0o777))
	for args, cause := range map[string]string{
		"damaged plate old.npy":          `"plate" is damaged`,
		"damaged plate new.vti":          `"plate" is damaged`,
		"state.npy dish old.npy":         `no item "dish"`,
		"state.npy Plate new.npy":        `but it has "plate"`,
		"state.npy notes old.npy":        "only a Go program",
		"state.npy boxes old.vti":        "only a Go program",
		"state.npy bodies old.vti":       "holds scalars",
		"state.npy plate state.npy":      "the checkpoint itself",
		"state.npy plate link.npy":       "the checkpoint itself",
		"state.npy plate folder.npy":     "no regular file",
		"state.npy plate absent/new.npy": `cannot write "absent/new.npy": no such file`,
	} {
		words := slices.Concat([]string{toolPath(t), "checkpoint", "export"}, strings.Fields(args))
		startCommand(t, command(dir, nil, words...)).wait().exits(1).says(regexp.QuoteMeta(cause))
	}
	withoutRoom := command(dir, nil, "sh", "-c", `ulimit -f 0; exec "$0" checkpoint export state.npy plate old.npy`, toolPath(t))
	startCommand(t, withoutRoom).wait().exits(1).says("file too large")
	for _, args := range [][]string{{}, {"cat", versionOne}, {"ls"}, {"export", versionOne, "grid"}, {"export", versionOne, "grid", dir + "/new.txt"}} {
		checkpointTool(t, args...).exits(2).says("Usage:")
	}
	assert.Len(t, get(os.ReadDir(dir)), len(files)+2)
	for name, text := range files {
		assert.Equal(t, text, textOf(dir+"/"+name), name)
	}
}

func TestCheckpointToolReplacesTheFileBehindALink(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/private", []byte("old"), 0o600))
	must(os.Symlink("private", dir+"/link.NPY"))
	checkpointTool(t, "export", versionOne, "grid", dir+"/link.NPY").succeeds()
	assert.Contains(t, textOf(dir+"/private"), "'shape': (7,)")
	assert.EqualValues(t, 0o600, get(os.Stat(dir+"/private")).Mode())
}
