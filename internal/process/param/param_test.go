package param

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func load(t *testing.T, options ...Option) *Settings {
	s, _, err := Load(options)
	require.NoError(t, err)
	return s
}

func TestOptionBeatsEnvironmentBeatsDefault(t *testing.T) {
	t.Setenv("MPIGUARD_HANG_REPORT", "5s")
	t.Setenv("mpiguard_hang_timeout", " 2 M ")
	t.Setenv("MPIGUARD_CHECK", "")
	t.Setenv("MPIGUARD_CHEK", "on")
	s, unknown, err := Load([]Option{{"Hang-Report", "7s"}})
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{7 * time.Second, 2 * time.Minute, 40 * time.Millisecond}, []time.Duration{s.HangReport, s.HangTimeout, s.PollInterval})
	assert.False(t, s.Check)
	assert.Equal(t, []string{"MPIGUARD_CHEK"}, unknown)
}

func TestPlainSpellingsReadBack(t *testing.T) {
	s := load(t, Option{"errhandler", "MPI_ERRORS_RETURN"}, Option{"fatal_signals", "sigsegv, 6"}, Option{"check", "Yes"})
	var again []Option
	for _, v := range s.Values {
		again = append(again, Option{v.Name, v.Value})
	}
	reread := load(t, again...)
	reread.Values = s.Values
	assert.Equal(t, s, reread)
}

func TestBadValuesNameTheSetting(t *testing.T) {
	for _, e := range registry {
		_, _, err := Load([]Option{{e.name, "-1 maybe"}})
		if e.kind != "path" && e.kind != "faults" {
			assert.ErrorContains(t, err, "setting "+e.name)
		}
	}
	_, _, err := Load([]Option{{"speed", "high"}})
	assert.ErrorContains(t, err, Names())
}

func TestMergeFollowsEachScope(t *testing.T) {
	first := load(t, Option{"check", "on"}, Option{"errhandler", "throw"}, Option{"debug", "on"}, Option{"peers", "off"})
	s := load(t, Option{"check", "off"}, Option{"errhandler", "return"})
	require.NoError(t, s.Merge(first.Values, 0))
	assert.True(t, s.Check, "rank 0 wins")
	assert.Equal(t, "return", s.Errhandler, "a rank's own choice stays")
	assert.True(t, s.Debug, "rank 0 stands in for the default")
	assert.True(t, s.Peers, "it is each rank's own")
}
