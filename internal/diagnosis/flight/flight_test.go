package flight

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/diagnosis/straggler"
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

// addTotals gives the rank a minute's run over so many lines, in which it works for that share of each step.
func (r *Region) addTotals(lines int, busy float64) *Region {
	const step, steps = int64(100 * time.Millisecond), 600
	used := 16
	add := func(text string) uint16 {
		binary.LittleEndian.PutUint16(r.Texts[used:], uint16(len(text)))
		used += 2 + copy(r.Texts[used+2:], text)
		return uint16(used - 2 - len(text))
	}
	t, function, file := &r.Totals, add("example.org/solver/physics.(*Model).step"), add("/home/ann/solver/physics/model.go")
	for i := range lines {
		t.Rows[1+i] = Row{Count: 1, Name: 2, Stack: add(string(AppendFrame(AppendFrame(nil, function, file, 100+i), function, file, 7)))}
	}
	t.History.Join(straggler.Group(1))
	work := int64(busy * float64(step))
	for i := range int64(steps) {
		t.AddCalls(OpenCall{Start: i*step + work, Time: step - work, Whom: straggler.Group(1), Row: 1}, (i+1)*step, 1)
	}
	t.Rows[1].Before, t.Step, t.SavedAt, r.Alive = steps*work, Counter{Done: steps, Total: 2 * steps, At: steps * step, Since: 1}, steps*step/2, steps*step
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

func TestTotalsOfHostsWhoseClocksDiffer(t *testing.T) {
	job := jobOf(t, 3, func(host int) []byte {
		r := simulated(host, 3, 0, []time.Duration{0, time.Hour, -time.Hour}[host]).addTotals(2, []float64{0.75, 0.9, 0.75}[host])
		copy(r.Host[:], fmt.Sprint("n", host, "\n"))
		return r.bytes()
	})
	p := job.Profile()
	assert.InDelta(t, 60, p.Seconds, 1e-6)
	assert.InDelta(t, 0.2, p.MPIShare, 1e-6)
	assert.InDelta(t, 0.125, p.Imbalance, 1e-6)
	assert.Regexp(t, `Rank 1 \(n1\\n\) held the others up from the start to the end.
    It worked 20% longer than they did, which cost 9 s, mostly before Barrier  physics.\(\*Model\).step model.go:100
(?s:.*) 20.0% +6 s +12 s +15 s +3 +3 +0 B +Barrier +physics.\(\*Model\).step model.go:100\n`, p.String())
	assert.Contains(t, job.Summarize().String(), "It ended at step 600 of 1200, at 10 steps a second.\nThe last checkpoint, completed at step 0, was 30 s old when the last rank ended.")
}

// Rank 1's writer was killed, and the folder was full after rank 2's header.
func TestOneFinishedRankSpeaksForAll(t *testing.T) {
	jobWith := func(flags Flags) Job {
		ranks := []*Region{simulated(0, 3, 3, 0).addTotals(2, 0.75), simulated(1, 3, 3, 0).addTotals(2, 0.75), simulated(2, 3, 0, 0)}
		ranks[0].State, ranks[0].Flags = Finished, flags
		return jobOf(t, 1, func(int) []byte {
			return slices.Concat(ranks[0].bytes(), ranks[1].bytes(), ranks[2].bytes()[:headerBytes])
		})
	}
	job := jobWith(0)
	assert.Regexp(t, `has finished\.\n(?s:.*)ranks 0-2: finished\n(?s:.*)The record of ranks 1-2 stops early`, job.Summarize().String())
	assert.Nil(t, job.Summarize().First)
	assert.Regexp(t, `In MPI: 25.0% of the time, from 25.0% on rank 0 to 25.0% on rank 0(?s:.*)ranks 1-2: counted only`, job.Profile().String())
	assert.Equal(t, Silence, jobWith(Tolerant).Summarize().Outcome)
}

// Two goroutines' calls overlap, on rank 1, whose process has the number that Perfetto would give to a track 0.
func TestTracksAreNumberedFromOne(t *testing.T) {
	r := simulated(1, 2, 2, 0)
	r.Ring[1].End = r.Ring[2].End + 1
	var text bytes.Buffer
	_, err := jobOf(t, 1, func(int) []byte { return r.bytes() }).WriteTrace(&text)
	require.NoError(t, err)
	var trace struct{ TraceEvents []event }
	require.NoError(t, json.Unmarshal(text.Bytes(), &trace))
	var tracks []int
	for _, e := range trace.TraceEvents {
		tracks = append(tracks, e.Thread)
	}
	assert.Equal(t, []int{1, 1, 1, 2}, tracks)
}

// FuzzReader damages one of three ranks: its header, its ring, and any two places of its texts and totals.
func FuzzReader(f *testing.F) {
	rank := func(number int) []byte {
		return simulated(number, 3, 3, 0).addTotals(30, 0.5+float64(number/2)/4).bytes()
	}
	good, others := rank(2), slices.Concat(rank(0), rank(1))
	const texts = unsafe.Offsetof(Region{}.Texts)
	const totals = unsafe.Offsetof(Region{}.Totals) - texts
	huge := bytes.Repeat([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x1f}, 40)
	for _, at := range []uintptr{0, totals, totals + unsafe.Offsetof(Totals{}.Open), totals + unsafe.Offsetof(Totals{}.History), totals + unsafe.Offsetof(Totals{}.Rows)} {
		f.Add(good[:400], good[headerBytes:][:300], uint32(at), good[texts+at:][:200], uint32(at+64), huge, uint32(RegionBytes), "0 137 vanished\n")
		f.Add(good[:72], []byte{}, uint32(at), bytes.Repeat([]byte{0xff}, 2000), uint32(0), []byte{}, uint32(RegionBytes), "")
	}
	job := jobOf(f, 1, func(int) []byte { return good })
	f.Fuzz(func(t *testing.T, header, ring []byte, at uint32, damage []byte, secondAt uint32, secondDamage []byte, length uint32, ends string) {
		data := bytes.Clone(good)
		copy(data, header)
		copy(data[headerBytes:], ring)
		copy(data[texts+uintptr(at)%(RegionBytes-texts):], damage)
		copy(data[texts+uintptr(secondAt)%(RegionBytes-texts):], secondDamage)
		require.NoError(t, os.WriteFile(job.stems[0]+CallsSuffix, slices.Concat(others, data[:min(length, RegionBytes)]), 0o666))
		require.NoError(t, os.WriteFile(job.stems[0]+EndsSuffix, []byte(ends), 0o666))
		s, p := job.Summarize(), job.Profile()
		assert.Less(t, strings.Count(s.String(), "\n"), 32)
		assert.LessOrEqual(t, strings.Count(p.String(), "\n"), screenLines)
		assert.True(t, p.MPIShare >= 0 && p.MPIShare <= 1, p.MPIShare)
		require.NoError(t, json.NewEncoder(io.Discard).Encode(s))
		require.NoError(t, json.NewEncoder(io.Discard).Encode(p))
		job.EachSample(func(s *Sample) { assert.LessOrEqual(t, len(s.Stack), DeepestStack) })
		var trace bytes.Buffer
		_, err := job.WriteTrace(&trace)
		require.NoError(t, err)
		assert.True(t, json.Valid(trace.Bytes()))
	})
}

// BenchmarkProfile does all that a summary does. Its ranks have full rings and 200 lines each, and the last is slow.
func BenchmarkProfile(b *testing.B) {
	for _, size := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			job := jobOf(b, size/100, func(host int) (file []byte) {
				for rank := 100 * host; rank < 100*(host+1); rank++ {
					file = append(file, simulated(rank, size, 2000, 0).addTotals(200, 0.75+0.15*float64(rank/(size-1))).bytes()...)
				}
				return file
			})
			b.ReportAllocs()
			for b.Loop() {
				require.Contains(b, job.Profile().String(), fmt.Sprint("Rank ", size-1, " "))
			}
			var usage unix.Rusage
			require.NoError(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
			b.ReportMetric(float64(usage.Maxrss>>10), "peak-MiB")
		})
	}
}
