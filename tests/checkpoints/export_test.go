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
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func checkpointTool(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return harness.Tool(t, append([]string{"checkpoint"}, args...)...)
}

// changedAt returns a file's bytes with one bit changed. A negative place counts from the end.
func changedAt(path string, place int) string {
	data := harness.Get(os.ReadFile(path))
	data[(place+len(data))%len(data)] ^= 1
	return string(data)
}

// Marks: logic.
func TestCheckpointToolReadsEveryVersion(t *testing.T) {
	t.Parallel()
	for i, path := range harness.Get(filepath.Glob("../testdata/version*.checkpoint")) {
		checkpointTool(t, "ls", path).Succeeds().Says(fmt.Sprintf("format version %d,", i+1))
		checkpointTool(t, " Verify", path).Succeeds().Says("all whole")
	}
	checkpointTool(t, "ls", versionOne).Says(`step +int64 +single +8\n`, `größe +bool +3 +3\n`, `none +int8 +0 +0\n`)
	checkpointTool(t, "ls", versionThree).Says(`bodies +tests.body +5 +160\n`, `plate +int32 +2x3 +24\n`, `notes +encoded tests.runNotes +single`, `boxes +per-rank \S+ +2 `)
}

var savesRichState = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	return checkpoint.Save(world, harness.Arg(0), savedRichState(world).items()...)
})

// Marks: logic.
func TestCheckpointToolFindsDamage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i, data := range []string{"", "some text", harness.TextOf(versionTwo)[:100], harness.TextOf(versionTwo)[:680], harness.TextOf(versionTwo) + "x", changedAt(versionTwo, 11), changedAt(versionTwo, 40)} {
		path := fmt.Sprint(dir, "/", i)
		harness.Write(t, path, data)
		for _, args := range [][]string{{"ls", path}, {"verify", path}, {"export", path, "plate", dir + "/out.npy"}} {
			checkpointTool(t, args...).Exits(1).Says(`^mpiguard: ".*": unusable checkpoint: .*\n$`)
		}
	}
	assert.NoFileExists(t, dir+"/out.npy")
	harness.Must(syscall.Mkfifo(dir+"/pipe", 0o666))
	checkpointTool(t, "ls", dir+"/pipe").Exits(1).Says("no regular file")
	checkpointTool(t, "ls", dir+"/absent").Exits(1).Says("no such file")

	// As the generations of one series, a change of each byte needs only one command.
	newest := dir + "/newest"
	harness.Launch(t, 1, savesRichState.With(newest)).Succeeds()
	size := len(harness.TextOf(newest))
	for place := range size {
		harness.Write(t, generationIn(dir, place+1), changedAt(newest, place))
	}
	checkpointTool(t, "verify", dir).Exits(1).Times(size, "unusable checkpoint").Times(0, "all whole").Says("padding")
}

func generationIn(folder string, number int) string {
	return fmt.Sprintf("%s/generation-%012d.checkpoint", folder, number)
}

// Marks: logic.
func TestCheckpointToolOnAFolder(t *testing.T) {
	t.Parallel()
	dir, out := t.TempDir(), t.TempDir()+"/out.npy"
	harness.Write(t, dir+"/notes.txt", "not ours")
	checkpointTool(t, "verify", dir).Exits(1).Says("holds no generation")
	harness.Write(t, generationIn(dir, 9), harness.TextOf(versionOne))
	harness.Write(t, generationIn(dir, 10), harness.TextOf(versionTwo))
	checkpointTool(t, "ls", dir).Succeeds().Says(`(?s)09.checkpoint.*grid.*10.checkpoint.*plate`)
	checkpointTool(t, "verify", dir+"/").Succeeds().Times(2, "all whole")
	checkpointTool(t, "export", dir, "plate", out).Exits(0).Says("taking .*10.checkpoint")
	checkpointTool(t, "export", dir, "grid", out).Exits(1).Says(`no item "grid"`)
	harness.Write(t, generationIn(dir, 10), changedAt(versionTwo, -1))
	checkpointTool(t, "verify", dir).Exits(1).Says(`09.checkpoint.*all whole`, `10.checkpoint.*"plate" is damaged`)
	checkpointTool(t, "export", dir, "grid", out).Exits(0).Says("passing over .*10.checkpoint", "taking .*09.checkpoint")
	// As for Load, a link that leads nowhere is a damaged generation, and a folder is none.
	harness.Must(os.Symlink("nowhere", generationIn(dir, 8)))
	harness.Must(os.Symlink("nowhere", generationIn(dir, 11)))
	harness.Must(os.Mkdir(generationIn(dir, 12), 0o777))
	checkpointTool(t, "export", dir, "grid", out).Exits(0).Says("passing over .*11.checkpoint", "taking .*09.checkpoint").Times(0, "12.checkpoint")
	for _, action := range []string{"ls", "verify"} {
		checkpointTool(t, action, dir).Exits(1).Says("08.checkpoint.*no such file", "11.checkpoint.*no such file").Times(0, "12.checkpoint")
	}
	harness.Must(os.Remove(generationIn(dir, 9)))
	checkpointTool(t, "export", dir, "bodies", out).Exits(1).Says("no generation .* is whole")
}

// Marks: logic.
func TestCheckpointToolHarmsNothingWhenItFails(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	files := map[string]string{"state.npy": harness.TextOf(versionThree), "damaged": changedAt(versionTwo, -1), "old.npy": "old", "old.vti": "old"}
	for name, text := range files {
		harness.Write(t, dir+"/"+name, text)
	}
	harness.Must(os.Symlink("state.npy", dir+"/link.npy"))
	harness.Must(os.Mkdir(dir+"/folder.npy", 0o777))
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
		words := slices.Concat([]string{harness.ToolPath(t), "checkpoint", "export"}, strings.Fields(args))
		harness.StartCommand(t, harness.Command(dir, nil, words...)).Wait().Exits(1).Says(regexp.QuoteMeta(cause))
	}
	withoutRoom := harness.Command(dir, nil, "sh", "-c", `ulimit -f 0; exec "$0" checkpoint export state.npy plate old.npy`, harness.ToolPath(t))
	harness.StartCommand(t, withoutRoom).Wait().Exits(1).Says("file too large")
	for _, args := range [][]string{{}, {"cat", versionOne}, {"ls"}, {"export", versionOne, "grid"}, {"export", versionOne, "grid", dir + "/new.txt"}} {
		checkpointTool(t, args...).Exits(2).Says("Usage:")
	}
	assert.Len(t, harness.Get(os.ReadDir(dir)), len(files)+2)
	for name, text := range files {
		assert.Equal(t, text, harness.TextOf(dir+"/"+name), name)
	}
}

// Marks: logic.
func TestCheckpointToolReplacesTheFileBehindALink(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/private", []byte("old"), 0o600))
	harness.Must(os.Symlink("private", dir+"/link.NPY"))
	checkpointTool(t, "export", versionOne, "grid", dir+"/link.NPY").Succeeds()
	assert.Contains(t, harness.TextOf(dir+"/private"), "'shape': (7,)")
	assert.EqualValues(t, 0o600, harness.Get(os.Stat(dir+"/private")).Mode())
}
