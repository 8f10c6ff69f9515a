package checkpoint

import "slices"

// place is where a rank's local files lie. Both are hashes, and Folder is zero if it has none.
type place struct{ Host, Folder uint64 }

// pairing is whom a rank shares its local folder with, and trades copies with.
type pairing struct {
	// sharers has the ranks of this rank's folder, in order.
	sharers []int
	// keeper gets the copy of this rank's part, unless it is noKeeper, and this rank gets those of the senders.
	keeper  int
	senders []int
}

const noKeeper = -1

// pairUp puts the hosts in a ring, in which each keeps the copies of the one before, dealt out to its ranks.
// In a job of one host, the folders take the hosts' role, since they may be on several disks.
func pairUp(places []place, rank int) pairing {
	p := pairing{keeper: noKeeper}
	oneHost := !slices.ContainsFunc(places, func(other place) bool { return other.Host != places[0].Host })
	var ring [][]int
	inRing, mine := map[uint64]int{}, 0
	for other, at := range places {
		if at == places[rank] {
			p.sharers = append(p.sharers, other)
		}
		key := at.Host
		if oneHost {
			key = at.Folder
		}
		i, known := inRing[key]
		if !known {
			i, inRing[key], ring = len(ring), len(ring), append(ring, nil)
		}
		ring[i] = append(ring[i], other)
		if other == rank {
			mine = i
		}
	}
	if len(ring) == 1 {
		return p
	}
	previous, next := ring[(mine+len(ring)-1)%len(ring)], ring[(mine+1)%len(ring)]
	seat := slices.Index(ring[mine], rank)
	p.keeper = next[seat%len(next)]
	for i := seat; i < len(previous); i += len(ring[mine]) {
		p.senders = append(p.senders, previous[i])
	}
	return p
}
