package codec

import (
	"bytes"
	"container/list"
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"math/big"
	oldrand "math/rand"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/errhandler"
)

func encoded[T any](t testing.TB, value T) []byte {
	t.Helper()
	data, err := Encode(value)
	require.NoError(t, err)
	return data
}

func decoded[T any](t *testing.T, data []byte) T {
	t.Helper()
	value, err := Decode[T](data)
	require.NoError(t, err)
	return value
}

func travels[T any](t *testing.T, value T) T {
	t.Helper()
	got := decoded[T](t, encoded(t, value))
	require.Equal(t, exactText(reflect.ValueOf(&value)), exactText(reflect.ValueOf(&got)))
	return got
}

func refused[T any](t *testing.T, data []byte, says string) {
	t.Helper()
	_, err := Decode[T](data)
	require.ErrorIs(t, err, errhandler.ErrType)
	assert.Regexp(t, says, err)
}

func unsendable[T any](t *testing.T, value T, says string) {
	t.Helper()
	_, err := Encode(value)
	require.ErrorIs(t, err, errhandler.ErrType)
	assert.Regexp(t, says, err)
}

type (
	Circle  struct{ Radius, Angle float64 }
	private struct{ side int }
	Square  struct {
		Side  int
		Inner any
	}
	Stamped struct {
		time.Time
		Level float64
	}
	changed struct{ Count int }
	couple  [2]*int
	node    struct {
		Value      int
		next, back *node
	}
)

// tally encodes itself in the order of its map, and not at all when it is zero.
type tally struct {
	counts map[string]int
	Skip   func()
}

func (c tally) GobEncode() ([]byte, error) {
	if c.counts == nil {
		return nil, errors.New("no counts")
	}
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(c.counts)
	return data.Bytes(), err
}

func (c *tally) GobDecode(data []byte) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(&c.counts)
}

// overriding declares one encoding and inherits another.
type overriding[T any] struct {
	time.Time
	text string
	Skip chan T
}

func (o *overriding[T]) MarshalBinary() ([]byte, error) { return []byte(o.text), nil }
func (o *overriding[T]) UnmarshalBinary(data []byte) error {
	o.text = string(data)
	return nil
}

// tiny has methods that a wrapper inlines.
type tiny struct{ data []byte }

func (t tiny) MarshalBinary() ([]byte, error) { return t.data, nil }
func (t *tiny) UnmarshalBinary(data []byte) error {
	t.data = slices.Clone(data)
	return nil
}

type inheriting[T any] struct {
	tiny
	More T
}

func init() {
	gob.RegisterName("circle", Circle{})
	gob.RegisterName("square", &Square{})
	gob.RegisterName("changed", changed{})
	gob.RegisterName(strings.Repeat("long", 100), private{})
	gob.Register(tally{})
	gob.Register(couple{})
	gob.Register(Stamped{})
}

func TestWhatGobLosesTravels(t *testing.T) {
	type outer struct {
		private
		*node
		hidden []float32
		Zero   *int
		No     *bool
		Minus  float64
		Holes  []*int
		Empty  []int
		None   map[int]int
	}
	travels(t, outer{private{1}, &node{Value: 2}, []float32{math.Float32frombits(0x7f800001)}, new(0), new(false), math.Copysign(0, -1), []*int{nil, new(1)}, []int{}, nil})
	travels(t, Stamped{time.Unix(9, 1).UTC(), 1.5})
	travels(t, inheriting[int]{tiny{[]byte{1}}, 2})
	travels(t, struct {
		*big.Int
		Scale int
	}{big.NewInt(-7), 3})
	travels(t, (*node)(nil))
	travels(t, new(big.Int).Lsh(big.NewInt(1), 200))
	travels(t, map[float64]int{math.NaN(): 1, math.NaN(): 2})
	travels(t, make([]struct{}, 5000))
}

func TestOwnEncodings(t *testing.T) {
	travels(t, tally{counts: map[string]int{"a": 1}})
	travels(t, overriding[int]{text: "kept"})
	unsendable(t, struct{ Votes tally }{}, "field Votes: no counts")
}

func TestGeneratorsGoOn(t *testing.T) {
	for _, source := range []rand.Source{rand.NewPCG(1, 2), rand.NewChaCha8([32]byte{3})} {
		generator := rand.New(source)
		generator.Uint64()
		assert.Equal(t, decoded[*rand.Rand](t, encoded(t, generator)).Uint64(), generator.Uint64())
	}
	generator := oldrand.New(oldrand.NewSource(4))
	copied := decoded[*oldrand.Rand](t, encoded(t, generator))
	assert.Equal(t, []any{generator.Int63(), generator.Uint64()}, []any{copied.Int63(), copied.Uint64()})
}

func TestInterfaces(t *testing.T) {
	travels(t, []any{
		nil, 0, "", []float64{}, Circle{}, &Circle{1, 2}, (*Circle)(nil), Square{1, &Square{}}, private{3}, couple{nil, new(1)},
		tally{counts: map[string]int{"a": 1}}, Stamped{Level: 2}, map[string]any{"list": []any{1.5}},
	})
	travels(t, map[any]int{1: 1, "1": 2, Circle{}: 3})
	unsendable(t, Square{Inner: node{}}, `field Inner: it holds a codec.node, .*gob.Register.*mpi:"-"`)
	refused[[]fmt.Stringer](t, encoded(t, []any{1}), "holds a int, which is no fmt.Stringer")
	refused[any](t, bytes.ReplaceAll(encoded[any](t, changed{}), []byte("Count"), []byte("Total")), `field "Total"`)
	refused[any](t, bytes.ReplaceAll(encoded[any](t, Circle{}), []byte("circle"), []byte("circus")), `"circus".*gob.Register`)
}

func TestTypesThatCannotTravel(t *testing.T) {
	type inner struct{ done chan int }
	unsendable(t, struct{ Parts []inner }{[]inner{{done: nil}}}, "field Parts.done: .*`mpi:\"-\"`")
	unsendable(t, struct{ Step func() }{}, "field Step")
	unsendable(t, struct{ Log *os.File }{}, "field Log")
	unsendable(t, struct{ Zone *time.Location }{}, "field Zone")
	assert.ErrorIs(t, Check[map[int]func()](), errhandler.ErrType)
}

func TestFieldsThatAreLeftOut(t *testing.T) {
	type guarded struct {
		sync.Mutex
		Kept   int
		Cache  []int  `mpi:"-"`
		Notify func() `json:"notify" mpi:" - "`
	}
	value := &guarded{Kept: 1, Cache: []int{2}, Notify: func() {}}
	value.Lock()
	assert.Equal(t, &guarded{Kept: 1}, decoded[*guarded](t, encoded(t, value)))
	assert.False(t, IsZero(value))
	value.Kept = 0
	assert.True(t, IsZero(value))

	type key struct {
		N int `mpi:"-"`
	}
	unsendable(t, map[key]int{{1}: 1, {2}: 2}, "two keys")
	refused[map[key]int](t, encoded(t, map[struct{ N int }]int{{1}: 1, {2}: 2}), "two keys")
	now := time.Now()
	unsendable(t, map[time.Time]int{now: 1, now.Round(0): 2}, "two keys")
}

func TestSharingAndCycles(t *testing.T) {
	type graph struct {
		A, B   *node
		X, Y   []int
		M, N   map[*node]*graph
		Itself *graph
	}
	g := &graph{A: &node{Value: 1}, X: []int{1}}
	g.A.next = &node{back: g.A}
	g.M = map[*node]*graph{g.A: g}
	g.B, g.Y, g.N, g.Itself = g.A, g.X, g.M, g
	parts, err := EncodeParts(g)
	require.NoError(t, err)
	var variable graph
	keep, err := Prepare(parts.Join(), &variable)
	require.NoError(t, err)
	assert.Zero(t, variable)
	keep()
	for _, got := range []*graph{decoded[*graph](t, encoded(t, g)), &variable} {
		assert.Same(t, got.A, got.B)
		assert.Same(t, got.A, got.A.next.back)
		assert.Same(t, &got.X[0], &got.Y[0])
		assert.Same(t, got, got.Itself)
		assert.Same(t, got, got.N[got.A])
	}

	type tree []tree
	doubled := tree{}
	for range 100 {
		doubled = tree{doubled, doubled}
	}
	assert.Less(t, len(encoded(t, doubled)), 1000)
}

func TestPartsOfOneMemoryStayLinked(t *testing.T) {
	type mesh struct {
		Rows    [][]float64
		Cells   []float64
		Best    *Circle
		Circles []Circle
		Angle   *float64
		Buffers [2][3]int
		Current []int
		Windows [][]int
		ByPlace map[*Circle]int
		queue   list.List
	}
	for _, width := range []int{2, 20_000} {
		m, samples := &mesh{Cells: make([]float64, 2*width), Circles: make([]Circle, 3)}, []int{0, 1, 2, 3, 4}
		m.Rows, m.Best, m.Angle = slices.Collect(slices.Chunk(m.Cells, width)), &m.Circles[1], &m.Circles[2].Angle
		m.Current, m.Windows, m.ByPlace = m.Buffers[1][1:], [][]int{samples[2:], samples[:3]}, map[*Circle]int{m.Best: 1}
		m.queue.PushBack(7)
		parts, err := EncodeParts(m)
		require.NoError(t, err)
		var variable mesh
		keep, err := Prepare(parts.Join(), &variable)
		require.NoError(t, err)
		keep()
		for _, got := range []*mesh{decoded[*mesh](t, encoded(t, m)), decoded[*mesh](t, parts.Join()), &variable} {
			assert.Same(t, &got.Cells[width], &got.Rows[1][0])
			assert.Same(t, &got.Circles[1], got.Best)
			assert.Same(t, &got.Circles[2].Angle, got.Angle)
			assert.Same(t, &got.Buffers[1][2], &got.Current[1])
			assert.Same(t, &got.Windows[0][0], &got.Windows[1][2])
			assert.Equal(t, m.Windows, got.Windows)
			assert.Equal(t, 1, got.ByPlace[got.Best])
			assert.Len(t, got.ByPlace, 1)
			assert.Nil(t, got.queue.Front().Next())
		}
	}
}

func TestLimits(t *testing.T) {
	var first *node
	for range maxDepth - 1 {
		first = &node{next: first}
	}
	assert.NotNil(t, decoded[*node](t, encoded(t, first)).next)
	unsendable(t, &node{next: first}, `^.{0,200}more than 100000 levels`)

	_, err := Encode(slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 1<<20))
	assert.ErrorIs(t, err, errhandler.ErrValueTooLarge)
}

func TestChangedTypes(t *testing.T) {
	type before struct {
		Step  int32
		Rates []float32
		Shape *Circle
	}
	data := encoded(t, before{-3, []float32{0.1}, &Circle{1, 2}})
	type grown struct {
		New   string
		Shape *struct{ Angle, Radius float64 }
		Rates []float64
		Step  int
	}
	want := grown{"", &struct{ Angle, Radius float64 }{2, 1}, []float64{float64(float32(0.1))}, -3}
	assert.Equal(t, want, decoded[grown](t, data))
	assert.Equal(t, &want, decoded[*grown](t, data))
	assert.Equal(t, want, decoded[grown](t, encoded(t, &want)))
	type dropping struct {
		Step  int32
		Rates []float32 `mpi:"-"`
		Shape *Circle   `mpi:"-"`
	}
	assert.Equal(t, dropping{Step: -3}, decoded[dropping](t, data))

	blank := encoded(t, before{}) // The numbers do not matter.
	refused[struct{ Steps int32 }](t, blank, `field "Step", which .* lacks.*mpi:"-"`)
	refused[struct{ Step int16 }](t, blank, "field Step: a stored int32 does not fit int16")
	refused[struct{ Step uint64 }](t, blank, "field Step")
	refused[struct {
		Step  int32
		Rates []float32
		Shape *struct{ Radius float64 }
	}](t, blank, `field Shape: it has the field "Angle"`)
	refused[float32](t, encoded(t, 0.5), "float64 does not fit")
	refused[int](t, encoded[*int](t, nil), "nil pointer")
	refused[int](t, []byte("MPGV\x03"), "version 3")
}

func TestLongSlicesAreNotCopied(t *testing.T) {
	type fields struct {
		Name string
		U, V []float64
	}
	value := fields{"odd", slices.Repeat([]float64{1}, 1<<17), slices.Repeat([]float64{2}, 1<<13)}
	parts, err := EncodeParts(&value)
	require.NoError(t, err)
	value.U[0] = 3
	data := parts.Join()
	got := decoded[fields](t, data)
	require.Equal(t, value, got)
	clear(data)
	assert.Equal(t, []float64{0, 2}, []float64{got.U[0], got.V[0]}, "only a large part of the data may keep them alive")
	assert.Equal(t, len(got.U), cap(got.U))
}

func version1File(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/version1/" + name + ".value")
	require.NoError(t, err)
	return data
}

type nested[Inner any] struct {
	Step   int
	Inner  []map[string]*Inner
	Shapes []any
	Big    *big.Int
	Z      complex128
	Grid   [2][2]uint8
}

type counted struct {
	Count int
	Rate  float64
}

func TestVersion1(t *testing.T) {
	data := version1File(t, "nested")
	shapes := []any{&Square{2, Circle{1, 2}}, nil, "text", Circle{3, 0}}
	want := nested[counted]{7, []map[string]*counted{{"a": {1, 0.5}}}, shapes, big.NewInt(-5), 2i, [2][2]uint8{{1, 2}, {3, 4}}}
	assert.Equal(t, want, decoded[nested[counted]](t, data))
	type grown struct {
		Count, New int
		Rate       float64 `mpi:"-"`
		scratch    []int   `mpi:"-"`
	}
	assert.Equal(t, &grown{Count: 1, scratch: nil}, decoded[nested[grown]](t, data).Inner[0]["a"])

	refused[nested[changed]](t, data, `field Inner: it has the field "Rate"`)
	refused[[]any](t, version1File(t, "changed"), `it holds a codec.changed: it has the field "Rate"`)
	refused[Stamped](t, version1File(t, "stamped"), "field Level: encoding version 1 did not store it")
	refused[nested[struct {
		Count, hidden int
		Rate          float64
	}]](t, data, "field Inner.hidden: encoding version 1 did not store it")
	assert.Equal(t, time.Unix(9, 0).UTC(), decoded[struct{ time.Time }](t, version1File(t, "stamped")).Time)
}

func TestTimesKeepTheirZones(t *testing.T) {
	york, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	for _, zone := range []*time.Location{time.UTC, time.Local, york, time.FixedZone("LMT", -17762), time.FixedZone("", -75)} {
		for _, year := range []int{1, 1850, 2026, 30000} {
			sent := time.Date(year, 1, 1, 0, 0, 0, year-1, zone)
			got := decoded[time.Time](t, encoded(t, sent))
			assert.Equal(t, sent.String(), got.String())
			assert.True(t, decoded[map[time.Time]bool](t, encoded(t, map[time.Time]bool{sent: true}))[got])
			assert.Equal(t, sent.AddDate(0, 6, 0).String(), got.AddDate(0, 6, 0).String())
		}
	}
	assert.Equal(t, time.Time{}, decoded[time.Time](t, encoded(t, time.Time{})))
}

func TestAnOwnEncodingIsReadOnlyByItsType(t *testing.T) {
	refused[struct{ X *big.Int }](t, encoded(t, struct{ X *big.Rat }{big.NewRat(1, 3)}), `field X: a stored "Rat"`)
}

func TestLocksArriveUnlocked(t *testing.T) {
	type guarded struct {
		One  *sync.Mutex
		Many []sync.RWMutex
	}
	sent := guarded{new(sync.Mutex), make([]sync.RWMutex, 2)}
	sent.One.Lock()
	sent.Many[1].RLock()
	got := decoded[guarded](t, encoded(t, sent))
	assert.True(t, got.One.TryLock() && got.Many[1].TryLock())
}

func TestAChangedTypeInAnInterfaceShows(t *testing.T) {
	data := encoded(t, []any{Circle{1, 2}})
	assert.False(t, HoldsChangedType(data))
	swap := strings.NewReplacer("\x06Radius\x01\x05Angle", "\x05Angle\x01\x06Radius")
	data = []byte(swap.Replace(string(data)))
	assert.Equal(t, []any{Circle{2, 1}}, decoded[[]any](t, data))
	assert.True(t, HoldsChangedType(data))
}
