package audit

import (
	"cmp"
	"math/rand/v2"
)

type extent struct{ start, end uintptr }

func (e extent) compare(other extent) int {
	return cmp.Or(cmp.Compare(e.start, other.start), cmp.Compare(e.end, other.end))
}

// extents is a set in which an extent can be many times. It is a search tree that
// random priorities keep shallow, so each step takes logarithmic time. Nil is empty.
type extents struct {
	extent
	times       int
	priority    uint64
	reach       uintptr // the highest end in the tree
	left, right *extents
}

func (t *extents) overlaps(e extent) bool {
	for t != nil && e.start < e.end && (t.end <= e.start || e.end <= t.start) {
		if t.left != nil && t.left.reach > e.start {
			t = t.left
		} else {
			t = t.right
		}
	}
	return t != nil && e.start < e.end
}

func (t *extents) updated() *extents {
	t.reach = t.end
	for _, child := range [...]*extents{t.left, t.right} {
		if child != nil {
			t.reach = max(t.reach, child.reach)
		}
	}
	return t
}

func (t *extents) with(e extent) *extents {
	switch {
	case e.start == e.end:
		return t
	case t == nil:
		return &extents{extent: e, times: 1, priority: rand.Uint64(), reach: e.end}
	}
	order := e.compare(t.extent)
	switch {
	case order == 0:
		t.times++
	case order < 0:
		t.left = t.left.with(e)
		if t.left.priority > t.priority {
			top := t.left
			t.left = top.right
			top.right, t = t.updated(), top
		}
	default:
		t.right = t.right.with(e)
		if t.right.priority > t.priority {
			top := t.right
			t.right = top.left
			top.left, t = t.updated(), top
		}
	}
	return t.updated()
}

func (t *extents) without(e extent) *extents {
	if t == nil {
		return nil
	}
	order := e.compare(t.extent)
	switch {
	case order < 0:
		t.left = t.left.without(e)
	case order > 0:
		t.right = t.right.without(e)
	case t.times == 1:
		return joined(t.left, t.right)
	default:
		t.times--
	}
	return t.updated()
}

func joined(low, high *extents) *extents {
	switch {
	case low == nil || high == nil:
		return cmp.Or(low, high)
	case low.priority > high.priority:
		low.right = joined(low.right, high)
		return low.updated()
	}
	high.left = joined(low, high.left)
	return high.updated()
}
