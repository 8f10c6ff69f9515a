package flight

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

func bytesRead(t *testing.T) (bytes int) {
	text, err := os.ReadFile("/proc/self/io")
	require.NoError(t, err)
	_, err = fmt.Sscanf(string(text), "rchar: %d", &bytes)
	require.NoError(t, err)
	return bytes
}

func TestAFailedJobIsReadOnce(t *testing.T) {
	const hosts, onHost, victim = 2, 32, 37
	job := jobOf(t, hosts, func(host int) (file []byte) {
		for rank := host * onHost; rank < (host+1)*onHost; rank++ {
			r := simulated(rank, hosts*onHost, 500, 0)
			if rank != victim {
				r.Ring[501] = Call{Number: 501, Start: r.Alive + 1000, ID: 1, Turn: 501, Peer: NoPeer, Name: 2, Kind: Collective}
				r.Alive += int64(3 * time.Second)
			}
			file = append(file, r.bytes()...)
		}
		return file
	})
	for host, first := range []int{3, victim} {
		list := fmt.Sprintf("%d 137 %d\n%d 137 %[2]d\n", first, launcher.Vanished, first+1)
		require.NoError(t, os.WriteFile(job.stems[host]+EndsSuffix, []byte(list), 0o666))
	}
	before := bytesRead(t)
	s := job.SummarizeEnded()
	assert.Less(t, float64(bytesRead(t)-before)/(hosts*onHost*RegionBytes), 1.15)
	assert.Equal(t, victim, s.First.Rank)
	assert.Equal(t, job.waitsUntil(s.First.Time).delays(), s.WaitedFor)
}
