package flight

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each archive has the records of some jobs, each with the summary that its own version has given.
func TestEveryVersionStillReads(t *testing.T) {
	for version, outcomes := range map[int]map[string]Outcome{
		1: {"killed": Death, "deadlock": Hang, "crash": Death, "signal": Stopped},
		2: {"killed": Death, "finished": Succeeded},
		3: {"killed": Death},
	} {
		archive, err := zip.OpenReader(fmt.Sprintf("testdata/version%d.zip", version))
		require.NoError(t, err)
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, archive))
		require.NoError(t, archive.Close())
		for kind, outcome := range outcomes {
			jobs, err := Jobs(filepath.Join(dir, kind))
			require.NoError(t, err)
			require.Len(t, jobs, 1)
			s := jobs[0].SummarizeEnded()
			assert.Equal(t, outcome, s.Outcome)
			stored := assertSameBlame(t, filepath.Join(dir, kind, "summary.json"), s)
			s.WaitedFor, s.Stragglers = stored.WaitedFor, stored.Stragglers
			assertSameJSON(t, filepath.Join(dir, kind, "summary.json"), s)
			p := jobs[0].Profile()
			if version >= firstWithTotals {
				p.Stragglers = stored.Stragglers
				assertSameJSON(t, filepath.Join(dir, kind, "profile.json"), p)
			} else {
				assert.Empty(t, p.Ranks)
			}
		}
	}
}

// assertSameBlame allows for the time after the first failure, which the stored summaries have counted. It returns the stored one.
func assertSameBlame(t *testing.T, path string, now Summary) (stored Summary) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &stored))
	assert.InDeltaMapValues(t, charges(stored), charges(now), 0.6, path)
	require.Len(t, now.Stragglers, len(stored.Stragglers), path)
	for i, then := range stored.Stragglers {
		assert.Equal(t, then.Ranks, now.Stragglers[i].Ranks, path)
		assert.Equal(t, then.Before, now.Stragglers[i].Before, path)
		assert.InEpsilon(t, then.From, now.Stragglers[i].From, 0.01, path)
		assert.InEpsilon(t, then.Busy, now.Stragglers[i].Busy, 0.01, path)
	}
	return stored
}

// assertSameJSON allows for the order in which floats are added, and for the reader's time zone.
func assertSameJSON[T Summary | Profile](t *testing.T, path string, now T) {
	tidy := func(data []byte) string {
		return regexp.MustCompile(`"\d{4}-\d\d-\d\dT[^"]*"|:\d+\.\d+`).ReplaceAllStringFunc(string(data), func(text string) string {
			if when, err := time.Parse(`"`+time.RFC3339Nano+`"`, text); err == nil {
				return strconv.Quote(when.UTC().String())
			}
			number, _ := strconv.ParseFloat(text[1:], 32)
			return fmt.Sprint(":", number)
		})
	}
	data, err := json.Marshal(now)
	require.NoError(t, err)
	then, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.JSONEq(t, tidy(then), tidy(data), path)
}
