package boxes

import (
	"flag"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// These tests plan for more ranks than real jobs can have here, and move the cells by the plans' own copies.

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// member is a Team of goroutines, whose inboxes have a channel for each sender.
type member struct {
	rank    int
	inboxes [][]chan []int
}

func (m member) Place() (rank, size int) { return m.rank, len(m.inboxes) }

func (m member) exchange(to func(rank int) []int, take func([]int)) {
	for rank, inbox := range m.inboxes {
		inbox[m.rank] <- to(rank)
	}
	for _, from := range m.inboxes[m.rank] {
		take(<-from)
	}
}

func (m member) Sum(numbers []int) error {
	own := slices.Clone(numbers)
	clear(numbers)
	m.exchange(func(int) []int { return own }, func(theirs []int) {
		for i, n := range theirs {
			numbers[i] += n
		}
	})
	return nil
}

func (m member) Deliver(packets []int, length int) (got []int, _ error) {
	sorted := map[int][]int{}
	for packet := range slices.Chunk(packets, length) {
		sorted[packet[0]] = append(sorted[packet[0]], packet...)
	}
	m.exchange(func(rank int) []int { return sorted[rank] }, func(theirs []int) { got = append(got, theirs...) })
	return got, nil
}

func onTeam(size int, work func(Team, int)) {
	inboxes := make([][]chan []int, size)
	for i := range size * size {
		inboxes[i/size] = append(inboxes[i/size], make(chan []int, 2))
	}
	var ranks sync.WaitGroup
	for rank := range size {
		ranks.Go(func() { work(member{rank, inboxes}, rank) })
	}
	ranks.Wait()
}

func eachCell(b Box, visit func(cell []int)) {
	coordinates := make([][]int, len(b.Count))
	for axis := range coordinates {
		for i := range b.Count[axis] {
			coordinates[axis] = append(coordinates[axis], b.Start[axis]+i)
		}
	}
	combinations(coordinates, visit)
}

// valueOf gives each cell of the array a byte that is not 0.
func valueOf(cell []int) byte {
	sum := 0
	for _, i := range cell {
		sum = sum*11 + i
	}
	return byte(sum%251 + 1)
}

func valuesOf(b Box) (values []byte) {
	eachCell(b, func(cell []int) { values = append(values, valueOf(cell)) })
	return values
}

// move carries out the ranks' moves with one slice on each side.
func move(t *rapid.T, moves []Moves, from, to [][]byte) {
	for receiver, m := range moves {
		for sender := range moves {
			require.Len(t, moves[sender].Sends[receiver], len(m.Receives[sender]))
			for i, in := range m.Receives[sender] {
				out := moves[sender].Sends[receiver][i]
				require.Equal(t, out.Cells.Count, in.Cells.Count)
				c := newCopy(in.Cells.Count, 1, out.place(1), in.place(1))
				c.Run(to[receiver], from[sender])
			}
		}
	}
}

var shapes = rapid.SliceOfN(rapid.IntRange(1, 9), 1, 3)

// cutUp divides an array irregularly into so many boxes, of which some may be empty.
func cutUp(t *rapid.T, shape []int, count int) []Box {
	all := []Box{Whole(shape).Clone()}
	for len(all) < count {
		old, axis := rapid.SampledFrom(all).Draw(t, "box"), rapid.IntRange(0, len(shape)-1).Draw(t, "axis")
		rest := old.Clone()
		old.Count[axis] = rapid.IntRange(0, old.Count[axis]).Draw(t, "cut")
		rest.Start[axis], rest.Count[axis] = old.end(axis), rest.Count[axis]-old.Count[axis]
		all = append(all, rest)
	}
	return rapid.Permutation(all).Draw(t, "order")
}

func anyBox(t *rapid.T, shape []int) Box {
	b := Whole(shape).Clone()
	for axis, length := range shape {
		b.Start[axis] = rapid.IntRange(0, length).Draw(t, "start")
		b.Count[axis] = length - b.Start[axis] - rapid.IntRange(0, length-b.Start[axis]).Draw(t, "left out")
	}
	return b
}

func TestHalosAgreeWithASerialArray(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := Halo{Width: rapid.IntRange(0, 11).Draw(t, "width") * 2 / 3, Corners: rapid.Bool().Draw(t, "corners")}
		for _, length := range shapes.Draw(t, "shape") {
			cuts := append(rapid.SliceOfN(rapid.IntRange(0, length), 0, 3).Draw(t, "cuts"), 0, length)
			h.Division, h.Periodic = append(h.Division, slices.Sorted(slices.Values(cuts))), append(h.Periodic, rapid.Bool().Draw(t, "periodic"))
		}
		var moves []Moves
		var data, expected [][]byte
		for rank := range countRanks(h.Division) {
			var before, after []byte
			block := h.Block(rank)
			eachCell(block.Grown(h.Width), func(cell []int) {
				source, crossings, exists := slices.Clone(cell), 0, true
				for axis, i := range cell {
					source[axis] = (i + 100*h.Length(axis)) % h.Length(axis)
					exists = exists && (h.Periodic[axis] || source[axis] == i)
					if i < block.Start[axis] || i >= block.end(axis) {
						crossings++
					}
				}
				before, after = append(before, 0), append(after, 0)
				if crossings == 0 {
					before[len(before)-1] = valueOf(source)
				}
				if exists && (crossings <= 1 || h.Corners) {
					after[len(after)-1] = valueOf(source)
				}
			})
			moves, data, expected = append(moves, h.Moves(rank)), append(data, before), append(expected, after)
		}
		move(t, moves, data, data)
		require.Equal(t, expected, data)
	})
}

func TestMatchAgreesWithASerialArray(t *testing.T) {
	flawed := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		shape, size := shapes.Draw(t, "shape"), rapid.IntRange(1, 24).Draw(t, "ranks")
		haves, wants := cutUp(t, shape, size), make([]Box, size)
		if rapid.Bool().Draw(t, "has a flaw") {
			haves[0] = anyBox(t, shape)
		}
		from, to := make([][]byte, size), make([][]byte, size)
		for rank := range size {
			wants[rank] = anyBox(t, shape)
			from[rank], to[rank] = valuesOf(haves[rank]), make([]byte, wants[rank].Cells())
		}
		moves, flaws := make([]Moves, size), make([]*BadCell, size)
		onTeam(size, func(team Team, rank int) {
			overlaps, badCell, _ := Match(team, shape, haves[rank:rank+1], wants[rank:rank+1])
			moves[rank], flaws[rank] = MovesOf(rank, overlaps, haves[rank:], wants[rank:]), badCell
		})

		holders := func(boxes []Box, cell []int) (ranks []int) {
			for rank, b := range boxes {
				if b.Meets(Box{cell, slices.Repeat([]int{1}, len(cell))}) {
					ranks = append(ranks, rank)
				}
			}
			return ranks
		}
		isFit := true
		eachCell(Whole(shape), func(cell []int) {
			having := len(holders(haves, cell))
			isFit = isFit && (having == 1 || having == 0 && holders(wants, cell) == nil)
		})
		flaws = slices.DeleteFunc(flaws, func(f *BadCell) bool { return f == nil })
		require.Equal(t, isFit, len(flaws) == 0)
		for _, f := range flaws {
			flawed[f.IsGap()]++
			if f.IsGap() {
				require.Empty(t, holders(haves, f.Cell))
				require.Subset(t, holders(wants, f.Cell), f.Ranks)
			} else {
				require.Subset(t, holders(haves, f.Cell), f.Ranks)
			}
		}
		if isFit {
			move(t, moves, from, to)
			for rank, want := range wants {
				require.Equal(t, string(valuesOf(want)), string(to[rank]))
			}
		}
	})
	require.Len(t, flawed, 2, "both kinds of flaw have been met")
}

func TestTradesAgreeWithASerialArray(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape, size := shapes.Draw(t, "shape"), rapid.IntRange(1, 24).Draw(t, "ranks")
		f, blocks := NewFile(shape, size, rapid.IntRange(1, 40).Draw(t, "piece")), cutUp(t, shape, size)
		trades, memories := make([]*Trade, size), make([][]byte, size)
		onTeam(size, func(team Team, rank int) {
			holds := blocks[rank].Grown(rank % 2)
			trades[rank], _, _ = NewTrade(team, f, blocks[rank], holds)
			memories[rank] = valuesOf(holds)
		})
		written := make([]byte, Whole(shape).Cells())
		for round := range f.Rounds() {
			moves, pieces := make([]Moves, size), make([][]byte, size)
			for rank, trade := range trades {
				from, to := f.PieceOf(rank, round)
				intoPiece, outOfBlock := trade.round(round)
				for _, batch := range outOfBlock {
					require.LessOrEqual(t, cellsIn(batch.Sends), batchPieces*f.Piece)
					for server, parts := range batch.Sends {
						intoPiece.Sends[server] = parts
					}
				}
				moves[rank], pieces[rank] = intoPiece, written[from:to]
			}
			move(t, moves, memories, pieces)
		}
		require.Equal(t, valuesOf(Whole(shape)), written)
	})
}
