package release

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStoresWriteTheirWordAlone(t *testing.T) {
	var short [3]atomic.Uint32
	var long [3]atomic.Uint64
	Store32(&short[1], 1<<32-2)
	Store64(&long[1], 1<<64-2)
	assert.Equal(t, []uint32{0, 1<<32 - 2, 0}, []uint32{short[0].Load(), short[1].Load(), short[2].Load()})
	assert.Equal(t, []uint64{0, 1<<64 - 2, 0}, []uint64{long[0].Load(), long[1].Load(), long[2].Load()})
}

func TestAStoreHandsOverWhatCameBefore(t *testing.T) {
	const goroutines, turns = 4, 20_000
	var taken atomic.Uint32
	var count int
	done := make(chan struct{})
	for range goroutines {
		go func() {
			for range turns {
				for !taken.CompareAndSwap(0, 1) {
					runtime.Gosched()
				}
				count++
				Store32(&taken, 0)
			}
			done <- struct{}{}
		}()
	}
	for range goroutines {
		<-done
	}
	assert.Equal(t, goroutines*turns, count)
}
