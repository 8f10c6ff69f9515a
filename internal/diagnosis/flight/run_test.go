package flight

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunTravelsInTheEnvironment(t *testing.T) {
	run := Run{"/a folder/with=signs", "AB12", 7}
	variables := map[string]string{}
	for _, variable := range run.Environment() {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	assert.Equal(t, run, RunOf(func(name string) string { return variables[name] }))
	for _, value := range []string{"", "../X.1", "AB12", "AB12.0"} {
		assert.Equal(t, Run{Attempt: 1}, RunOf(func(string) string { return value }), value)
	}
}

func TestAttemptsKeepTheirFilesApart(t *testing.T) {
	dir, elsewhere := filepath.Join(t.TempDir(), "[odd*"), t.TempDir()
	require.NoError(t, os.Mkdir(dir, 0o777))
	first, tenth := Run{dir, "X", 1}, Run{dir, "X", 10}
	signals := []syscall.Signal{syscall.SIGUSR1, syscall.SIGTERM}
	first.Post(signals)
	tenth.Post(nil)
	first.NoteTaken(2)
	first.NoteTaken(1) // A slower job of the same attempt takes nothing back.
	first.NoteSaved()
	assert.Equal(t, signals, first.Posted())
	assert.Equal(t, []int{2, 0}, []int{first.Taken(), tenth.Taken()})
	assert.Equal(t, []bool{true, false}, []bool{first.Saved(), tenth.Saved()})

	for folder, job := range map[string]string{dir: "2" + first.Suffix(), elsewhere: "1" + first.Suffix()} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, Stem(job, "n1")+CallsSuffix), nil, 0o666))
		first.LinkRecords(job, folder)
	}
	jobs := first.Jobs()
	require.Len(t, jobs, 2)
	assert.Equal(t, "1.X.1", jobs[0].Name)
	assert.Empty(t, tenth.Jobs())

	first.Remove()
	assert.Len(t, first.Jobs(), 1, "the records stay")
	assert.Len(t, tenth.files(), 2)
}
