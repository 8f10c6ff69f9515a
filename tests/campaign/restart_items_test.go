package campaign

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"unsafe"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// state is an item of a running solver. Each step draws its values anew from the fingerprints of
// the old ones, so one bit that a restart has lost changes the result.
type state struct {
	// item is listed once, as the manual does it.
	item    checkpoint.Item
	advance func(step int)
	// bits is collective. It does not depend on the number of ranks, except for a PerRank.
	bits func() uint64
}

func newState[T any](p *itemPlan, r *restartRank) state {
	switch p.kind {
	case arrayItem, blockItem:
		return newFixedState[T](p, r)
	case shareItem:
		return newShareState[T](p, r)
	case fieldItem:
		return newFieldState[T](p, r)
	case perRankItem:
		return newPerRankState[T](p, r)
	default:
		return newSingleState[T](p, r)
	}
}

// draw gives the value a state that depends on the numbers alone.
func draw[T any](r *restartRank, value *T, numbers ...uint64) {
	filler{rand.New(rand.NewPCG(mix(numbers...), 0)), r.plan.dynamic}.fill(reflect.ValueOf(value).Elem(), 0)
}

// unevenPart gives later ranks more, and often the first one nothing.
func (r *restartRank) unevenPart(length int) (start, count int) {
	edge := func(rank int) int { return length * rank * rank / r.world.Size() / r.world.Size() }
	return edge(r.world.Rank()), edge(r.world.Rank()+1) - edge(r.world.Rank())
}

func (r *restartRank) gather(mine uint64) []uint64 {
	all := make([]uint64, r.world.Size())
	harness.Must(comm.Allgather(r.world, []uint64{mine}, all))
	return all
}

func sumOf(numbers []uint64) (sum uint64) {
	for _, n := range numbers {
		sum += n
	}
	return sum
}

// newFixedState is an Array, or a Block that is cut across its rows.
func newFixedState[T any](p *itemPlan, r *restartRank) state {
	rows, columns := p.shape[0], p.shape[1]
	if p.kind == arrayItem {
		rows, columns = 1, rows*columns
	}
	start, count := r.unevenPart(columns)
	part := make([]T, rows*count)
	indexOf := func(i int) uint64 { return uint64(i/count*columns + start + i%count) }
	s := state{item: checkpoint.Array(p.name, part)}
	if p.kind == blockItem {
		s.item = checkpoint.Block(p.name, part, file.Block{Shape: p.shape, Start: []int{0, start}, Count: []int{rows, count}})
	}
	s.advance = func(step int) {
		for i := range part {
			draw(r, &part[i], p.seed, uint64(step), indexOf(i), fingerprint(&part[i]))
		}
	}
	s.bits = func() (sum uint64) {
		for i := range part {
			sum += mix(indexOf(i), fingerprint(&part[i]))
		}
		return sumOf(r.gather(sum))
	}
	return s
}

// newShareState has elements that vanish and divide where they are, so their order is the same on any ranks.
func newShareState[T any](p *itemPlan, r *restartRank) state {
	_, count := r.unevenPart(p.shape[0] * p.shape[1])
	part := make([]T, count)
	fingerprints := func() (all []uint64) {
		start := sumOf(r.gather(uint64(len(part)))[:r.world.Rank()])
		for i := range part {
			all = append(all, mix(start+uint64(i), fingerprint(&part[i])))
		}
		return all
	}
	advance := func(step int) {
		parents := fingerprints()
		part = nil
		for _, parent := range parents {
			for child := range mix(p.seed, uint64(step), parent) % 3 {
				part = append(part, *new(T))
				draw(r, &part[len(part)-1], parent, child)
			}
		}
	}
	return state{checkpoint.Share(p.name, &part), advance, func() uint64 { return sumOf(r.gather(sumOf(fingerprints()))) }}
}

// newFieldState applies a stencil, and swaps the Data of two fields. Its layout differs with the number of ranks.
func newFieldState[T any](p *itemPlan, r *restartRank) state {
	layout := drawLayout(rand.New(rand.NewPCG(p.seed, uint64(r.world.Size()))), p.shape, r.world.Size())
	g := harness.Get(layout.New(r.world, p.shape, []bool{p.periodic, false}))
	r.grids = append(r.grids, g)
	width := 1 + int(p.seed%3)
	stencil, b := grid.Stencil{Width: width, Corners: p.corners}, g.Block()
	now, next := harness.Get(grid.NewField[T](g, stencil)), harness.Get(grid.NewField[T](g, stencil))
	eachCell := func(visit func(i, j int, index uint64)) {
		for n := range b.Count[0] * b.Count[1] {
			i, j := b.Start[0]+n/b.Count[1], b.Start[1]+n%b.Count[1]
			visit(i, j, uint64(i*p.shape[1]+j))
		}
	}
	advance := func(step int) {
		harness.Must(now.Exchange(r.ctx))
		eachCell(func(i, j int, index uint64) {
			around := mix(fingerprint(now.At(i, j)), fingerprint(now.At(i-width, j)), fingerprint(now.At(i, j+width)))
			if p.corners {
				around += fingerprint(now.At(i+width, j-1))
			}
			draw(r, next.At(i, j), p.seed, uint64(step), index, around)
		})
		now.Data, next.Data = next.Data, now.Data
	}
	bits := func() (sum uint64) {
		eachCell(func(i, j int, index uint64) { sum += mix(index, fingerprint(now.At(i, j))) })
		return sumOf(r.gather(sum))
	}
	return state{now.Item(p.name), advance, bits}
}

func newPerRankState[T any](p *itemPlan, r *restartRank) state {
	value := new(T)
	advance := func(step int) { draw(r, value, p.seed, uint64(step), uint64(r.world.Rank()), fingerprint(value)) }
	return state{checkpoint.PerRank(p.name, value), advance, func() uint64 { return mix(r.gather(fingerprint(value))...) }}
}

// newSingleState is a Value or an Encoded.
func newSingleState[T any](p *itemPlan, r *restartRank) state {
	value, rank := new(T), r.world.Rank()
	s := state{item: checkpoint.Encoded(p.name, value)}
	if p.kind == valueItem {
		s.item = checkpoint.Value(p.name, value)
	}
	s.advance = func(step int) {
		if p.firstRankOnly && rank > 0 {
			return // After a restart it keeps what Load has given it.
		}
		before := fingerprint(value)
		if p.goType == reflect.TypeFor[particle]() {
			// Equal values can differ in their padding.
			memory := unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
			copy(memory, slices.Repeat([]byte{byte(rank % 2)}, len(memory)))
		}
		draw(r, value, p.seed, uint64(step), before)
		if p.divergesAt == 0 || step < p.divergesAt || rank == 0 || rank < r.world.Size()-1 {
			return
		}
		// A rank that holds zero, or what it has loaded, may be one that does not use the value.
		harmless := []uint64{fingerprint(value), fingerprint(new(T)), before}
		for try := uint64(0); slices.Contains(harmless, fingerprint(value)); try++ {
			draw(r, value, p.seed, uint64(step), before, try)
		}
	}
	s.bits = func() uint64 {
		all := r.gather(fingerprint(value))
		if p.firstRankOnly || p.divergesAt > 0 {
			return all[0]
		}
		return mix(slices.Compact(all)...)
	}
	return s
}
