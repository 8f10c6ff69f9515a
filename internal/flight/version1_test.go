package flight

import (
	"archive/zip"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The archive has the records of four failed jobs, each with the summary that its own release has given.
func TestVersion1StillReads(t *testing.T) {
	archive, err := zip.OpenReader("testdata/version1.zip")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, archive))
	require.NoError(t, archive.Close())
	for kind, outcome := range map[string]Outcome{"killed": Death, "deadlock": Hang, "crash": Death, "signal": Stopped} {
		jobs, err := Jobs(filepath.Join(dir, kind))
		require.NoError(t, err)
		require.Len(t, jobs, 1)
		s := jobs[0].SummarizeEnded()
		assert.Equal(t, outcome, s.Outcome)
		s.First.Time = s.First.Time.UTC()
		now, err := json.Marshal(s)
		require.NoError(t, err)
		then, err := os.ReadFile(filepath.Join(dir, kind, "summary.json"))
		require.NoError(t, err)
		assert.JSONEq(t, string(then), string(now), kind)
	}
}
