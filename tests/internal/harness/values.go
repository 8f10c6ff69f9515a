package harness

import (
	"context"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Sequence returns the values for 0 to n-1.
func Sequence[T any](n int, value func(int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = value(i)
	}
	return values
}

// UpTo returns the numbers from 0 to n-1.
func UpTo(n int) []int { return Sequence(n, func(i int) int { return i }) }

// Integer is any type of integer.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Truth returns 1 for true and 0 for false.
func Truth[T Integer](b bool) T {
	if b {
		return 1
	}
	return 0
}

// Square is a task for tasks.Map.
func Square(_ context.Context, n int) (int, error) { return n * n, nil }

// Exact holds what a value could lose on its way.
type Exact struct {
	time.Time
	hidden
	Level  float64
	Zero   *int
	Holes  []*bool
	Empty  []int
	Big    *big.Int
	Source *rand.PCG
	cells  []float64
	Self   *Exact
	Notify func() `mpi:"-"`
}

type hidden struct {
	Place [2]float64
	id    int
}

// ExactOf returns such a value with so many cells.
func ExactOf(cells int) *Exact {
	e := &Exact{
		Time: time.Unix(9, 1).UTC(), hidden: hidden{id: 4}, Level: math.Copysign(0, -1), Zero: new(0), Holes: []*bool{nil, new(false)}, Empty: []int{},
		Big: big.NewInt(-3), Source: rand.NewPCG(1, 2), cells: Sequence(cells, func(i int) float64 { return float64(i) }),
	}
	e.Self = e
	return e
}

// RequireExact demands that got is what ExactOf returns.
func RequireExact(t *testing.T, cells int, got *Exact) {
	require.True(t, reflect.DeepEqual(ExactOf(cells), got))
	require.True(t, math.Signbit(got.Level))
	require.Same(t, got, got.Self)
}
