package caller

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

//go:noinline
func post() (s Site) {
	Read(&s)
	return s
}

func inlined() Site { return post() }

func TestSiteHasTheCallersLine(t *testing.T) {
	_, _, before, _ := runtime.Caller(0)
	frames := runtime.CallersFrames(inlined().Stack())
	inner, _ := frames.Next()
	outer, _ := frames.Next()
	assert.Contains(t, inner.Function, "inlined")
	assert.Equal(t, before+1, outer.Line)
}

func TestSiteEndsWithItsGoroutine(t *testing.T) {
	sites := make(chan Site)
	go func() { sites <- post() }()
	assert.Zero(t, (<-sites)[depth-1])
}

//go:noinline
func nested(levels int) (d Deep) {
	if levels > 0 {
		return nested(levels - 1)
	}
	ReadDeep(&d)
	return d
}

func TestDeepStopsAtEitherEnd(t *testing.T) {
	assert.NotZero(t, nested(2 * deepDepth)[deepDepth-1])
	stacks := make(chan Deep)
	go func() { stacks <- nested(2) }()
	d := <-stacks
	assert.Contains(t, runtime.FuncForPC(d[2]).Name(), "TestDeepStopsAtEitherEnd")
	assert.Zero(t, d[5])
}

func TestGoroutinesDiffer(t *testing.T) {
	mine, other := Goroutine(), make(chan uintptr)
	go func() { other <- Goroutine() }()
	assert.NotEqual(t, mine, <-other)
	assert.Equal(t, mine, Goroutine())
}

//go:noinline
func nestedHash(levels int) uint64 {
	if levels > 0 {
		return nestedHash(levels - 1)
	}
	return HashDeep(1)
}

func TestHashTellsStacksApartAsDeepDoes(t *testing.T) {
	hashes := map[uint64]bool{}
	for _, levels := range []int{0, 1, 2, 2, 2 * deepDepth, 3 * deepDepth} {
		hashes[nestedHash(levels)] = true
	}
	assert.Len(t, hashes, 4)
	ends := make(chan uint64)
	go func() { ends <- nestedHash(0) }()
	assert.NotContains(t, hashes, <-ends, "it stops at the end of a goroutine's stack")
}
