package flight

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// simulated has made so many collectives, one a millisecond, on a host whose clock is wrong by so much.
func simulated(rank, size, calls int, wrong time.Duration) *Region {
	r := &Region{Header: Header{Magic: [8]byte([]byte(Magic)), Version: Version, Rank: int32(rank), Size: int32(size), Started: 1e18 + int64(wrong), Skew: -int64(wrong)}}
	copy(r.Texts[2:], "\x07\x00Barrier")
	for n := 1; n <= calls; n++ {
		r.Alive = int64(n) * 1e6
		r.Ring[n%Calls] = Call{Number: uint64(n), Start: r.Alive + int64(rank), End: r.Alive + int64(size), ID: 1, Turn: uint32(n), Peer: NoPeer, Name: 2, Kind: Collective}
	}
	return r
}

func (r *Region) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(r)), RegionBytes) }

func jobOf(t testing.TB, hosts int, file func(host int) []byte) Job {
	dir := t.TempDir()
	for host := range hosts {
		require.NoError(t, os.WriteFile(filepath.Join(dir, Stem("1", fmt.Sprint("node-", host))+CallsSuffix), file(host), 0o666))
	}
	jobs, err := Jobs(dir)
	require.NoError(t, err)
	require.Len(t, jobs, 1)
	return jobs[0]
}

func TestClocksOfHostsMayDiffer(t *testing.T) {
	s := jobOf(t, 3, func(host int) []byte {
		return simulated(host, 4, []int{900, 500, 800}[host], []time.Duration{0, time.Hour, -time.Hour}[host]).bytes()
	}).Summarize()
	assert.Equal(t, Silence, s.Outcome)
	assert.Equal(t, 1, s.First.Rank)
	assert.Equal(t, 2, s.WaitedFor[0].Rank)
	assert.Equal(t, "rank 3", s.Missing.String())
}

func FuzzReader(f *testing.F) {
	good := simulated(0, 2, 3, 0).bytes()
	f.Add(good[:400], good[headerBytes:][:300], uint32(RegionBytes), "0 137 vanished\n")
	f.Fuzz(func(t *testing.T, header, ring []byte, length uint32, ends string) {
		data := bytes.Clone(good)
		copy(data, header)
		copy(data[headerBytes:], ring)
		job := jobOf(t, 1, func(int) []byte { return data[:min(length, RegionBytes)] })
		require.NoError(t, os.WriteFile(job.stems[0]+EndsSuffix, []byte(ends), 0o666))
		assert.Less(t, strings.Count(job.Summarize().String(), "\n"), 24)
		var trace bytes.Buffer
		_, err := job.WriteTrace(&trace)
		require.NoError(t, err)
		assert.True(t, json.Valid(trace.Bytes()))
	})
}

func BenchmarkSummary(b *testing.B) {
	for _, size := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			job := jobOf(b, size/100, func(host int) (file []byte) {
				for rank := range 100 {
					file = append(file, simulated(100*host+rank, size, 2000, 0).bytes()...)
				}
				return file
			})
			b.ReportAllocs()
			for b.Loop() {
				require.Equal(b, size, job.Summarize().Size)
			}
		})
	}
}
