// Package peerlist knows which world ranks are peers: mpiguard programs that guard each other. Our private
// communicator has the peers in the order of their world ranks, so a peer's index in the list is its rank there.
package peerlist

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"
)

// run is the ranks from first to last. The first has the given index in the list.
type run struct{ first, last, index int }

// List is a set of world ranks. Its runs are in order, and do not touch.
type List []run

// Range returns the ranks from first to last.
func Range(first, last int) List { return List{{first, last, 0}} }

// Of returns the given ranks.
func Of(ranks ...int) List {
	var l List
	for _, rank := range ranks {
		l = append(l, run{first: rank, last: rank})
	}
	return l.tidy()
}

var dash = regexp.MustCompile(`\s*-\s*`)

// Parse reads a list such as "0-63,128". Its parts may overlap, and come in any order.
func Parse(text string) (List, error) {
	separates := func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }
	var l List
	for _, part := range strings.FieldsFunc(dash.ReplaceAllString(text, "-"), separates) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 31)
		last, lastErr := strconv.ParseUint(to, 10, 31)
		switch {
		case firstErr != nil || lastErr != nil:
			return nil, fmt.Errorf("%q is neither a rank nor a range of ranks", part)
		case first > last:
			return nil, fmt.Errorf("the range %q ends before it begins", part)
		}
		l = append(l, run{first: int(first), last: int(last)})
	}
	if l == nil {
		return nil, fmt.Errorf("%q names no rank", text)
	}
	return l.tidy(), nil
}

func (l List) tidy() (joined List) {
	slices.SortFunc(l, func(a, b run) int { return cmp.Compare(a.first, b.first) })
	for _, r := range l {
		n := len(joined)
		if n > 0 && r.first <= joined[n-1].last+1 {
			joined[n-1].last = max(joined[n-1].last, r.last)
		} else {
			joined = append(joined, run{r.first, r.last, joined.Len()})
		}
	}
	return joined
}

// Len counts the ranks.
func (l List) Len() int {
	if len(l) == 0 {
		return 0
	}
	r := l[len(l)-1]
	return r.index + r.last - r.first + 1
}

// Index returns a world rank's place in the list, or -1.
func (l List) Index(rank int) int {
	i := sort.Search(len(l), func(i int) bool { return l[i].last >= rank })
	if i == len(l) || rank < l[i].first {
		return -1
	}
	return l[i].index + rank - l[i].first
}

// Has tells whether the list has the world rank.
func (l List) Has(rank int) bool { return l.Index(rank) >= 0 }

// Rank returns the world rank at an index, which is below Len.
func (l List) Rank(index int) int {
	r := l[sort.Search(len(l), func(i int) bool { return l[i].index > index })-1]
	return r.first + index - r.index
}

// Ranks replaces each index by its world rank.
func (l List) Ranks(indexes []int) []int {
	for i, index := range indexes {
		indexes[i] = l.Rank(index)
	}
	return indexes
}

// First returns the lowest rank, or 0 if there is none.
func (l List) First() int {
	if len(l) == 0 {
		return 0
	}
	return l[0].first
}

// Runs returns the first and the last rank of each run.
func (l List) Runs() (runs [][2]int) {
	for _, r := range l {
		runs = append(runs, [2]int{r.first, r.last})
	}
	return runs
}

// Others returns the ranks of a world of that size which the list does not have.
func (l List) Others(size int) List {
	var others List
	next := 0
	for _, r := range slices.Concat(l, Range(size, size)) {
		last := min(r.first, size) - 1
		if last >= next {
			others = append(others, run{first: next, last: last})
		}
		next = r.last + 1
	}
	return others.tidy()
}

// String spells the list as the setting takes it. A bare 0 or 1 would be off or on there, so those are written as ranges.
func (l List) String() string {
	var parts []string
	for _, r := range l {
		if r.first == r.last && (len(l) > 1 || r.first > 1) {
			parts = append(parts, strconv.Itoa(r.first))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", r.first, r.last))
		}
	}
	return strings.Join(parts, ",")
}

type job struct{ peers, foreign List }

var current atomic.Pointer[job]

func init() { current.Store(new(job)) }

// Use makes l the peers of this job, which has size ranks.
func Use(l List, size int) { current.Store(&job{l, l.Others(size)}) }

// Peers returns this job's peers. There are none before Init, or with peers=off.
func Peers() List { return current.Load().peers }

// Foreign returns the ranks that are known not to be peers. With peers=off, none is.
func Foreign() List { return current.Load().foreign }
