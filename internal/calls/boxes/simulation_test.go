package boxes

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These run one rank's planning in a job of 100,000, each of which has 128 MiB of a regular grid.

const (
	side, cellBytes = 256, 8
	piece           = 2 << 20
)

var largeJob = Division{EvenCuts(50*side, 50), EvenCuts(50*side, 50), EvenCuts(40*side*cellBytes, 40)}

func countRanks(d Division) int {
	ranks := 1
	for axis := range d {
		ranks *= d.Ranks(axis)
	}
	return ranks
}

// standIn is a Team that has worked out beforehand what the other ranks would tell one rank.
type standIn struct {
	CommTeam
	// answers holds the packets of each delivery, and sent counts those of this rank.
	answers [][]int
	sent    int
}

// Sum is right for ranks whose blocks have one size.
func (s *standIn) Sum(numbers []int) error {
	for i := range numbers {
		numbers[i] *= s.Size
	}
	return nil
}

// Deliver does the work of passing packets on, for a rank that gets as many at each step as it gives.
func (s *standIn) Deliver(packets []int, length int) ([]int, error) {
	s.sent += len(packets) / length
	for distance := 1; distance < s.Size; distance *= 2 {
		packets = slices.Concat(s.sort(packets, length, distance))
	}
	answer := s.answers[0]
	s.answers = s.answers[1:]
	return answer, nil
}

// largeCheckpoint returns the file of the large job, and the packets that a rank gets. Its tile is its block.
func largeCheckpoint(rank int) (f File, answers [][]int) {
	f = NewFile([]int{largeJob.Length(0), largeJob.Length(1), largeJob.Length(2)}, countRanks(largeJob), piece)
	own := largeJob.Block(rank)
	told, paired := Overlap{rank, 0, Nobody, Nobody, own}.appendTo(nil, rank), []int(nil)
	for server := range f.Ranks {
		from, to := f.Share(server)
		for i, b := range Between(f.Shape, from, to) {
			if b.Meets(own) {
				told = Overlap{Nobody, Nobody, server, i, b}.appendTo(told, rank)
			}
			if server == rank {
				largeJob.owners(b, func(owner int, shared Box) { paired = Overlap{owner, 0, rank, i, shared}.appendTo(paired, rank) })
			} else if b.Meets(own) {
				paired = Overlap{rank, 0, server, i, b.Intersect(own)}.appendTo(paired, rank)
			}
		}
	}
	return f, [][]int{told, paired}
}

// planCheckpoint does all of a Save but the messages, and returns the bytes that leave the block and reach the pieces.
func planCheckpoint(t require.TestingT, team *standIn, f File) (sent, received int) {
	own := largeJob.Block(team.Rank)
	trade, badCell, err := NewTrade(team, f, own, own)
	require.NoError(t, err)
	require.Nil(t, badCell)
	var room []byte
	for round := range f.Rounds() {
		intoPiece, outOfBlock := trade.round(round)
		for _, m := range append(outOfBlock, intoPiece) {
			room = NewTransfer(team.CommTeam, m, 1, Options{Direct: true, Room: room}).Room
			sent, received = sent+cellsIn(m.Sends), received+cellsIn(m.Receives)
		}
	}
	require.LessOrEqual(t, cap(room), 2*batchPieces*piece)
	return sent, received
}

func cellsIn(routes map[int][]Part) (cells int) {
	for _, parts := range routes {
		for _, p := range parts {
			cells += p.Cells.Cells()
		}
	}
	return cells
}

func TestCheckpointOfALargeJob(t *testing.T) {
	const rank = 54_321
	f, answers := largeCheckpoint(rank)
	team := &standIn{CommTeam: CommTeam{Rank: rank, Size: f.Ranks}, answers: answers}
	sent, received := planCheckpoint(t, team, f)
	assert.Equal(t, []int{100_000, 128 << 20, 128 << 20, 64}, []int{f.Ranks, sent, received, f.Rounds()})
	assert.Less(t, team.sent, 2000, "a rank writes only to those that it has to do with")
}

func TestWritesStayLong(t *testing.T) {
	for _, ranks := range []int{1, 6, 512, 100_000} {
		for _, bytesOfRank := range []int{12 << 10, 1<<20 + 8, 128<<20 - 24} {
			f, next := NewFile([]int{ranks, bytesOfRank}, ranks, piece), 0
			for rank := range ranks {
				for round := range f.Rounds() {
					from, to := f.PieceOf(rank, round)
					if from < to && (from != next || to-from < min(1<<20, ranks*bytesOfRank) || to-from >= 2*piece) {
						require.Failf(t, "a piece is wrong", "%d ranks of %d bytes: %d to %d follows %d", ranks, bytesOfRank, from, to, next)
					}
					next = max(next, to)
				}
			}
			assert.Equal(t, ranks*bytesOfRank, next)
		}
	}
}

var largeHalo = Halo{Division{largeJob[0], largeJob[1], EvenCuts(40*side, 40)}, []bool{true, true, true}, 2, true}

func TestHaloSendsOneMessageToEachNeighbour(t *testing.T) {
	twoRanks := Halo{Division{{0, 8, 16}, {0, 8}, {0, 8}}, []bool{true, true, true}, 1, true}
	for neighbours, h := range map[int]Halo{26: largeHalo, 1: twoRanks} {
		transfer := NewTransfer(CommTeam{Rank: 1, Size: countRanks(h.Division)}, h.Moves(1), cellBytes, Options{})
		assert.Len(t, transfer.Messages, 2*neighbours)
	}
}

func BenchmarkPlanningOn100000Ranks(b *testing.B) {
	const rank, times = 54_321, 20
	team := CommTeam{Rank: rank, Size: countRanks(largeJob)}
	f, answers := largeCheckpoint(rank)
	for name, plan := range map[string]func(){
		"halo":       func() { NewTransfer(team, largeHalo.Moves(rank), cellBytes, Options{}) },
		"checkpoint": func() { planCheckpoint(b, &standIn{CommTeam: team, answers: answers}, f) },
	} {
		b.Run(name, func(b *testing.B) {
			for range b.N * times {
				plan()
			}
			b.ReportMetric(b.Elapsed().Seconds()*1e3/float64(b.N*times), "ms/rank")
		})
	}
}
