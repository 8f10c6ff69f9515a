package harness

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Profile is what mpiguard profile -json gives.
type Profile struct {
	Version, Size int
	Outcome       string
	MPIShare      float64 `json:"mpi_share"`
	Imbalance     float64
	Lines         []ProfileLine
	Ranks         []struct {
		Seconds float64
		InMPI   float64 `json:"mpi_seconds"`
		Outside float64 `json:"outside_seconds"`
	}
	Stragglers []struct {
		Ranks     []struct{ First, Last int }
		Host      string
		WholeHost bool    `json:"whole_host"`
		From      float64 `json:"from_seconds"`
	}
}

// ProfileLine is one call at one line of a [Profile].
type ProfileLine struct {
	Call, Library, File string
	Line, Ranks         int
	Count, Bytes        int
	Overflow            bool
	Seconds             float64
	Least               float64 `json:"least_seconds"`
	Mean                float64 `json:"mean_seconds"`
	Most                float64 `json:"most_seconds"`
	Listening           float64 `json:"listening_seconds"`
}

// ProfileOf runs mpiguard profile with these arguments.
func ProfileOf(t *testing.T, args ...string) (p Profile) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(Tool(t, append([]string{"profile", "-json"}, args...)...).Exits(0).Text), &p))
	return p
}

// At lists the calls of a Go line, given as a pattern.
func (p Profile) At(place string) (lines []ProfileLine) {
	for _, l := range p.Lines {
		if regexp.MustCompile(place).MatchString(fmt.Sprintf("%s:%d", l.File, l.Line)) {
			lines = append(lines, l)
		}
	}
	return lines
}

// AddsUp checks that no moment has counted twice.
func (p Profile) AddsUp(t *testing.T) {
	var inLines, inRanks float64
	for _, l := range p.Lines {
		inLines += l.Seconds
		assert.True(t, l.Least <= l.Mean+1e-9 && l.Mean <= l.Most+1e-9, "%+v", l)
	}
	for _, k := range p.Ranks {
		inRanks += k.InMPI
		assert.InDelta(t, k.Seconds, k.InMPI+k.Outside, 1e-6)
	}
	assert.InDelta(t, inRanks, inLines, 1e-6)
	assert.LessOrEqual(t, p.MPIShare, 1.0)
}

// Blamed words the stragglers' ranks as digits.
func (p Profile) Blamed() (digits string) {
	for _, s := range p.Stragglers {
		for _, run := range s.Ranks {
			for rank := run.First; rank <= run.Last; rank++ {
				digits += fmt.Sprint(rank)
			}
		}
	}
	return digits
}
