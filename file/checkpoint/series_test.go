package checkpoint

import (
	"encoding/hex"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

func TestStripes(t *testing.T) {
	assert.Equal(t, []int{0, 0, 4, 8, maxStripes, 3},
		[]int{stripesFor(0, 300<<20, 8), stripesFor(0, 1<<40, 1), stripesFor(0, 1<<30, 8), stripesFor(0, 1<<40, 8), stripesFor(0, 1<<50, 100_000), stripesFor(3, 1, 1)})
	// These are the 32 bytes of struct lov_user_md_v1 on a little-endian host.
	assert.Equal(t, "d00bd10b"+"01000000"+"00000000000000000000000000000000"+"00001000"+"0500"+"ffff", hex.EncodeToString(encodeLustreLayout(5)))
}

// The file must open in every release.
func TestClaimOfVersionOne(t *testing.T) {
	file, err := os.Open("../../tests/testdata/version1.claim")
	require.NoError(t, err)
	record, err := readSector[claimRecord](file)
	require.NoError(t, err)
	assert.Equal(t, claimRecord{ID: "Q7ZK3M5XW2RB6TJD4HNC7VYAFE", Begun: 6, InFolder: 4, OnHostsAlone: 5, OnHosts: true, Content: 77}, record)
	assert.NoError(t, file.Close())
}

// The file must open in every release.
func TestPartFileOfVersionOne(t *testing.T) {
	good, err := os.ReadFile("../../tests/testdata/version1.part")
	require.NoError(t, err)
	header, data, valid := parsePart(good)
	require.True(t, valid)
	assert.Equal(t, []piece{{Length: 1}, {Length: 6, Start: []int{0, 0}, Count: []int{2, 3}}}, header.Pieces)
	layout, err := checkpointfile.ParseHeader(header.Generation.Header, header.Generation.FileBytes)
	require.NoError(t, err)
	assert.Equal(t, []Entry{{"step", "int64", 1}, {"plate", "uint8", 6}}, entriesOf(layout))
	assert.Equal(t, "\x07abcdef", string(data[:1])+string(data[64:70]))

	for i := range good {
		changed := slices.Clone(good)
		changed[i] ^= 1 << (i % 8)
		for _, file := range [][]byte{good[:i], changed} {
			header, data, valid := parsePart(file)
			require.False(t, valid && sumOfPart(0, data) == header.Checksum, "byte %d", i)
		}
	}
}
