package pin

import (
	"bytes"
	"runtime"
	"sync"
	"testing"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var waysToHold = map[string]func(unsafe.Pointer, int) (*Pin, unsafe.Pointer){
	"Hold":       func(ptr unsafe.Pointer, n int) (*Pin, unsafe.Pointer) { return Hold(ptr, n), ptr },
	"HoldOrCopy": HoldOrCopy,
}

// partOfNewArray returns n bytes in the middle of an array that nothing else refers to.
func partOfNewArray(n int) (unsafe.Pointer, weak.Pointer[byte]) {
	array := bytes.Repeat([]byte{7}, 1<<20)
	return unsafe.Pointer(&array[len(array)/2:][:n][0]), weak.Make(&array[0])
}

func isCollected(array weak.Pointer[byte]) bool {
	runtime.GC()
	return array.Value() == nil
}

func TestNothingNeedsNoPin(t *testing.T) {
	for name, hold := range waysToHold {
		p, _ := hold(nil, 0)
		assert.Nil(t, p, name)
		p.Release()
		Keep(p)
	}
}

func TestMemoryLivesUntilRelease(t *testing.T) {
	for _, n := range []int{1, 8, longestCopy, longestCopy + 1, 1 << 18} {
		ptr, array := partOfNewArray(n)
		first, second := Hold(ptr, n), Hold(ptr, n)
		assert.False(t, isCollected(array), "%d bytes, held twice", n)
		first.Release()
		assert.False(t, isCollected(array), "%d bytes, held once", n)
		second.Release()
		assert.True(t, isCollected(array), "%d bytes, released", n)
	}
}

func TestOnlyShortBuffersAreCopied(t *testing.T) {
	for _, n := range []int{1, 8, longestCopy, longestCopy + 1} {
		ptr, array := partOfNewArray(n)
		p, given := HoldOrCopy(ptr, n)
		assert.Equal(t, bytes.Repeat([]byte{7}, n), unsafe.Slice((*byte)(given), n))
		assert.Equal(t, n <= longestCopy, isCollected(array), "%d bytes, held", n)
		p.Release()
		assert.True(t, isCollected(array), "%d bytes, released", n)
	}
}

func TestCopyBackBringsOnlyWhatWasWritten(t *testing.T) {
	for _, n := range []int{2, longestCopy, longestCopy + 1} {
		buf := make([]byte, n)
		p, given := HoldOrCopy(unsafe.Pointer(&buf[0]), n)
		*(*byte)(given), buf[n-1] = 7, 9
		p.CopyBack(unsafe.Pointer(&buf[0]), 1)
		p.Release()
		assert.Equal(t, []byte{7, 9}, []byte{buf[0], buf[n-1]}, "%d bytes", n)
	}
}

func TestPinsOnceTheCopiesAreTaken(t *testing.T) {
	ptr, array := partOfNewArray(8)
	var pins []*Pin
	for range len(copies) + 1 {
		p, _ := HoldOrCopy(ptr, 8)
		pins = append(pins, p)
	}
	assert.False(t, isCollected(array))
	for _, p := range pins {
		p.Release()
	}
	assert.True(t, isCollected(array))
	for i := range copyPins {
		assert.Zero(t, copyPins[i].copied.Load(), "copy %d is still taken", i)
	}
}

func TestKeptMemoryOutlivesItsPin(t *testing.T) {
	ptr, array := partOfNewArray(8)
	Keep(Hold(ptr, 8))
	runtime.GC() // The runtime would panic at the second collection of a pin that is lost.
	assert.False(t, isCollected(array))
}

func TestGoroutinesNeverShareAPin(t *testing.T) {
	const goroutines, rounds, atOnce = 8, 200, 40
	for name, hold := range waysToHold {
		var all sync.WaitGroup
		for id := range goroutines {
			all.Go(func() {
				for round := range rounds {
					want := bytes.Repeat([]byte{byte(id), byte(round)}, 8)
					var pins [atOnce]*Pin
					var given [atOnce]unsafe.Pointer
					for i := range pins {
						pins[i], given[i] = hold(unsafe.Pointer(&bytes.Clone(want)[0]), len(want))
					}
					runtime.Gosched()
					for i, p := range pins {
						assert.Equal(t, want, unsafe.Slice((*byte)(given[i]), len(want)), name)
						p.Release()
					}
				}
			})
		}
		runtime.GC()
		all.Wait()
	}
}

func TestCopyingAllocatesNothing(t *testing.T) {
	buf := make([]byte, 8)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		p, _ := HoldOrCopy(unsafe.Pointer(&buf[0]), len(buf))
		p.Release()
	}))
}
