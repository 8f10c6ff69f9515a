package inject

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	writeAt, save     = call.Define("WriteAt", call.Transfers), call.Define("checkpoint.Save", call.Collective)
	free, closingFree = call.Define("Free", call.Collective), call.Define("Free", call.Closes)
)

func only(t *testing.T, setting string) Fault {
	faults, err := Parse(setting)
	require.NoError(t, err, setting)
	require.Len(t, faults, 1, setting)
	faults[0].Text = ""
	return *faults[0]
}

func TestAsPeopleTypeIt(t *testing.T) {
	for _, setting := range []string{
		"rank=1 call=WriteAt nth=3 do=ErrIO", " RANK = 1 ,Call= writeat,\tnth =03, DO=errio; ;", `"do=MPI_ERR_IO nth=3 call=MPI_File_write_at rank=+1"`,
		"rank: 1, call: file.WriteAt(), nth: 3, do: errhandler.ErrIO, attempt: 1", "rank=1\u00a0call='write-at' nth=3 do=io\r\n",
	} {
		f := only(t, setting)
		assert.Equal(t, Fault{Rank: 1, Attempt: 1, Nth: 3, Class: errhandler.ErrIO, ops: []*call.Op{writeAt}}, f, setting)
	}
	assert.Equal(t, Fault{Rank: Every, Attempt: Every, Nth: 1, Do: Kill}, only(t, "rank=ALL call=any attempt=* do=Kill"))
	assert.Equal(t, []*call.Op{save}, only(t, `call="save" do=hang`).ops)
	assert.Equal(t, Fault{Rank: Every, Attempt: 1, Nth: 1, Do: Panic, ops: []*call.Op{free, closingFree}, kind: new(native.KindWin)}, only(t, "call=MPI_Win_free do=panic"))
}

func TestMistakesNameTheirCause(t *testing.T) {
	for setting, cause := range map[string]string{
		"rank=1": "do is missing", "kill": "key=value", "do=explode": "use kill, hang", "do=kill nth=0": "from 1 on", "do=kill rank=-1": "from 0 on",
		"do=kill call=Allredue": `no call "Allredue"`, "do=kill rnak=1": `no key "rnak"`, "do=kill rank=1 rank=2": "given twice", strings.Repeat("do=kill;", 9999): "more than",
	} {
		_, err := Parse(setting)
		assert.ErrorContains(t, err, cause)
	}
}

func TestEveryClassCanBeNamed(t *testing.T) {
	source, err := os.ReadFile("../../../errhandler/class.go")
	require.NoError(t, err)
	found := map[errhandler.Class]bool{}
	names := regexp.MustCompile(`(?m)^\t(Err\w+)[^:\w]`).FindAllStringSubmatch(string(source), -1)
	for _, name := range names {
		found[only(t, "do="+name[1]).Class] = true
	}
	assert.Len(t, found, len(names))
	// The table in native/errors.c must follow the order of the constants.
	standard := names[:len(names)-len(ownClasses)]
	for i, name := range standard {
		assert.EqualValues(t, i+1, only(t, "do="+name[1]).Class, name[1])
	}
	assert.Empty(t, native.ClassName(errhandler.Class(len(standard)+1)))
}
