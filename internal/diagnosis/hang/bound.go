package hang

import "slices"

// listedWaits is how many waits of a rank an answer lists one by one, and likewise how many requests in flight. A halo has up to 52.
const listedWaits = 64

// Bound keeps one rank's snapshot from growing with its requests and goroutines. It drops repetitions,
// and sums up the waits beyond the first few in one entry for each call and object, which is marked as Cut.
//
// Such an entry is a weaker claim than any of those that it stands for. It waits for any peer, so it is on no
// cycle, and matches every message that one of them would. So a cut can hide a proof, and never makes one.
func (s *Snapshot) Bound() {
	type entry struct {
		Activity
		peer int
	}
	var kept []Group
	listed, isListed, sums := map[bool]int{}, map[entry]bool{}, map[Activity]int{}
	for _, g := range s.Groups {
		e := entry{g.Activity, g.Spans[0].Peer}
		switch {
		case isListed[e]:
		case g.Kind < Send:
			isListed[e], kept = true, append(kept, g)
		case listed[g.Background] < listedWaits:
			listed[g.Background]++
			isListed[e], kept = true, append(kept, g)
		default:
			sum := g.summary()
			i, known := sums[sum.Activity]
			if !known {
				i, sums[sum.Activity] = len(kept), len(kept)
				kept = append(kept, sum)
				kept[i].Tag = g.Tag
			}
			if kept[i].Tag != g.Tag {
				kept[i].Tag = Any
			}
		}
	}
	s.Groups = slices.Clip(kept)
}

// summary leaves out what tells a wait from the others of its call.
func (g Group) summary() Group {
	g.Cut, g.Tag, g.Sequence, g.Note = true, Any, 0, ""
	g.Spans = []Span{{Run: g.Spans[0].Run, Peer: Any}}
	g.Firm = g.Firm && g.Kind != Collective // Nothing tells any more which members it waits for.
	return g
}

// matchCutSends takes the sends of a Cut entry to be in transit if their object has any receive that could be for one.
func (a *analysis) matchCutSends(posted map[message]bool) {
	tags := map[message]int{}
	a.each(Send, func(g *Group, rank, _ int) {
		if !g.Cut || g.Brief {
			return
		}
		for _, from := range [...]int{rank, Any} {
			sender := message{id: g.ID, from: from}
			tag, known := tags[sender]
			if known && tag != g.Tag {
				tags[sender] = Any
			} else {
				tags[sender] = g.Tag
			}
		}
	})
	if len(tags) == 0 {
		return
	}
	for receive := range posted {
		tag, known := tags[message{id: receive.id, from: receive.from}]
		if known && (tag == Any || receive.tag == Any || tag == receive.tag) {
			a.sent[cutSends(receive.id)], a.received[receive] = true, true
		}
	}
}

// cutSends stands for all Cut sends on an object.
func cutSends(id uint64) message { return message{id, Any, Any, Any} }
