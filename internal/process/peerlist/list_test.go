package peerlist

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"0-63,128": "0-63,128", " 128 , 0 - 63 ,": "0-63,128", "3 2;1": "1-3", "0-5,2-3,4-9,10": "0-10", "007": "7", "1,1": "1-1", "0,2": "0,2",
	} {
		l, err := Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, l.String())
	}
	for _, text := range []string{"", ",", "-1", "1-", "3-2", "1-2-3", "0..3", "a", "+1", "0-99999999999"} {
		_, err := Parse(text)
		assert.Error(t, err, text)
	}
}

func TestEverySubsetOfASmallWorld(t *testing.T) {
	const size = 7
	for bits := range 1 << size {
		var ranks []int
		for rank := range size {
			if bits>>rank&1 != 0 {
				ranks = append(ranks, rank)
			}
		}
		l := Of(ranks...)
		require.Equal(t, len(ranks), l.Len())
		require.Equal(t, size-len(ranks), l.Others(size).Len())
		for rank := range size {
			require.Equal(t, slices.Index(ranks, rank), l.Index(rank))
			require.NotEqual(t, l.Has(rank), l.Others(size).Has(rank))
		}
		for index, rank := range ranks {
			require.Equal(t, rank, l.Rank(index))
		}
	}
}
