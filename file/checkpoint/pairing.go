package checkpoint

import (
	"slices"

	"github.com/mpiguard/mpiguard/internal/calls/boxes"
)

// place is where a rank's local files lie. Both are hashes, and Folder is zero if it has none.
type place struct{ Host, Folder uint64 }

// pairing is whom a rank shares its local folder with, and trades copies with.
type pairing struct {
	// So many sharers use this rank's folder, and it is number indexInFolder among them, from 0 on.
	indexInFolder, sharers int
	// copyHolder gets the copy of this rank's part, unless it is noCopyHolder, and this rank gets those of the senders.
	copyHolder int
	senders    []int
}

const noCopyHolder = -1

// A packet of pairUp has a receiver, a subject and two numbers.
const packetLength = 4

// These are the subjects of the last round.
const (
	isIndex = iota
	isCopyHolder
	isSender
)

// pairUp puts the hosts in a ring, in which each keeps the copies of the one before, dealt out to its ranks.
// In a job of one host, the folders take the hosts' role, since they may be on several disks. The function sumSoFar is a scan over the team.
//
// No rank sees more than the ranks of a few hosts. Those of one host write to the rank that its hash names, which
// numbers the host. Rank i then gets the lists of hosts i and i+1, and tells their ranks of each other.
func pairUp(t boxes.Team, sumSoFar func([]int64) error, mine place, oneHost bool) (p pairing, err error) {
	rank, size := t.Place()
	key := mine.Host
	if oneHost {
		key = mine.Folder
	}
	packets, err := t.Deliver([]int{int(key % uint64(size)), int(key), rank, int(mine.Folder)}, packetLength)
	if err != nil {
		return p, err
	}
	members := bySubject(packets)
	upTo, total := []int64{int64(len(members))}, []int{len(members)}
	if err := sumSoFar(upTo); err != nil {
		return p, err
	}
	if err := t.Sum(total); err != nil {
		return p, err
	}
	var answers []int
	if total[0] > 1 {
		if packets, err = t.Deliver(listsOf(members, int(upTo[0])-len(members), total[0]), packetLength); err != nil {
			return p, err
		}
		answers = pairsOf(bySubject(packets))
	}
	if packets, err = t.Deliver(append(answers, indicesOf(members)...), packetLength); err != nil {
		return p, err
	}
	p.copyHolder = noCopyHolder
	for packet := range slices.Chunk(packets, packetLength) {
		switch packet[1] {
		case isIndex:
			p.indexInFolder, p.sharers = packet[2], packet[3]
		case isCopyHolder:
			p.copyHolder = packet[2]
		case isSender:
			p.senders = append(p.senders, packet[2])
		}
	}
	slices.Sort(p.senders)
	return p, nil
}

// member is a rank of a host.
type member struct{ rank, folder int }

// bySubject returns a list for each subject. The lists are in the order of their subjects, and each in that of the ranks.
func bySubject(packets []int) (lists [][]member) {
	sorted := slices.SortedFunc(slices.Chunk(packets, packetLength), slices.Compare)
	for i, packet := range sorted {
		if i == 0 || packet[1] != sorted[i-1][1] {
			lists = append(lists, nil)
		}
		last := len(lists) - 1
		lists[last] = append(lists[last], member{packet[2], packet[3]})
	}
	return lists
}

// listsOf addresses the ranks of hosts, which have the numbers from first on in a ring of so many, to those that pair them.
func listsOf(hosts [][]member, first, ring int) (packets []int) {
	const sends, keeps = 0, 1
	for i, members := range hosts {
		for _, m := range members {
			packets = append(packets, first+i, sends, m.rank, 0, (first+i+ring-1)%ring, keeps, m.rank, 0)
		}
	}
	return packets
}

// pairsOf gives each rank of the first list a copy holder from the second, and tells both. A rank that has no lists sends nothing.
func pairsOf(lists [][]member) (packets []int) {
	if lists == nil {
		return nil
	}
	for i, sender := range lists[0] {
		copyHolder := lists[1][i%len(lists[1])]
		packets = append(packets, sender.rank, isCopyHolder, copyHolder.rank, 0, copyHolder.rank, isSender, sender.rank, 0)
	}
	return packets
}

// indicesOf tells each rank how many ranks share its folder, and its index among them.
func indicesOf(hosts [][]member) (packets []int) {
	for _, members := range hosts {
		sharers, counted := map[int]int{}, map[int]int{}
		for _, m := range members {
			sharers[m.folder]++
		}
		for _, m := range members {
			packets = append(packets, m.rank, isIndex, counted[m.folder], sharers[m.folder])
			counted[m.folder]++
		}
	}
	return packets
}
