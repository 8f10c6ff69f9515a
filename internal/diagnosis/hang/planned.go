package hang

import (
	"fmt"
	"slices"
	"strings"
)

// plannedWait is one rank's wait for the messages of a halo or a plan.
type plannedWait struct {
	group    *Group
	rank     int
	from, to []int
}

// plannedWaits joins the messages of each such wait, of which a halo has up to 52.
func plannedWaits(groups []Group) (waits []*plannedWait) {
	type key struct {
		id   uint64
		rank int
	}
	known := map[key]*plannedWait{}
	for i := range groups {
		g := &groups[i]
		if !g.Planned || g.Background || g.Cut {
			continue
		}
		for rank, peer := range g.members() {
			w := known[key{g.ID, rank}]
			if w == nil {
				w = &plannedWait{group: g, rank: rank}
				known[key{g.ID, rank}], waits = w, append(waits, w)
			}
			if g.Kind == Send {
				w.to = append(w.to, peer)
			} else {
				w.from = append(w.from, peer)
			}
		}
	}
	return waits
}

// describe names each peer once, as in `Exchange from 0,2 and to 3 on "u"`.
func (w *plannedWait) describe() string {
	slices.Sort(w.from)
	onlyTo := slices.DeleteFunc(w.to, func(peer int) bool { _, found := slices.BinarySearch(w.from, peer); return found })
	var peers []string
	if len(w.from) > 0 {
		peers = append(peers, "from "+RanksOf(w.from...).list())
	}
	if len(onlyTo) > 0 {
		peers = append(peers, "to "+RanksOf(onlyTo...).list())
	}
	return fmt.Sprintf("%s %s on %q", w.group.Op, strings.Join(peers, " and "), w.group.Object)
}
