package hang

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// Run is the ranks from First to Last.
type Run struct{ First, Last int }

// Ranks is a set of ranks. Once tidy, its runs are in order and do not touch.
type Ranks []Run

// RanksOf makes a tidy set.
func RanksOf(ranks ...int) Ranks {
	set := make(Ranks, len(ranks))
	for i, rank := range ranks {
		set[i] = Run{rank, rank}
	}
	return set.tidy()
}

// RanksIn makes a tidy set of a list.
func RanksIn(list peerlist.List) (set Ranks) {
	for _, run := range list.Runs() {
		set = append(set, Run{run[0], run[1]})
	}
	return set
}

func (r Ranks) tidy() Ranks {
	slices.SortFunc(r, func(a, b Run) int { return cmp.Compare(a.First, b.First) })
	joined := r[:0]
	for _, run := range r {
		n := len(joined)
		if n > 0 && run.First <= joined[n-1].Last+1 {
			joined[n-1].Last = max(joined[n-1].Last, run.Last)
		} else {
			joined = append(joined, run)
		}
	}
	return joined
}

func (r Ranks) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, run := range r {
			for rank := run.First; rank <= run.Last; rank++ {
				if !yield(rank) {
					return
				}
			}
		}
	}
}

func (r Ranks) count() int {
	n := 0
	for _, run := range r {
		n += run.Last - run.First + 1
	}
	return n
}

const runsShown = 5

// String gives "rank 1" or "ranks 0,2-63". A long list is cut, and then counted.
func (r Ranks) String() string {
	if r.count() == 1 {
		return "rank " + r.list()
	}
	return "ranks " + r.list()
}

func (r Ranks) list() string {
	var parts []string
	for _, run := range r[:min(len(r), runsShown)] {
		if run.First == run.Last {
			parts = append(parts, fmt.Sprint(run.First))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", run.First, run.Last))
		}
	}
	list := strings.Join(parts, ",")
	if len(r) > runsShown {
		return fmt.Sprintf("%s,... (%d)", list, r.count())
	}
	return list
}
