package straggler

// Ranks need not keep step. The first stage of a pipeline is busier than the rest while it runs ahead, and is no slower for
// that. So an episode must also show in the work for each step, where a rank's part of all its own calls stands for its steps.

// peersCompared bounds the cost of an episode, whatever the job's size.
const peersCompared = 64

// workPerPace returns what the rank would work in its whole run at its rate in those periods. It is not known if it has hardly moved on in them,
// and then what it has worked stands in.
func workPerPace(row []cell, first, end int) (work, whole float64, known bool) {
	var busy, calls, allCalls float64
	for p, c := range row {
		whole, allCalls = whole+float64(c.busy), allCalls+float64(c.calls)
		if p >= first && p < end {
			busy, calls = busy+float64(c.busy), calls+float64(c.calls)
		}
	}
	const hardly = 0.25
	if calls <= hardly*allCalls*float64(end-first)/float64(len(row)) {
		return whole, whole, false
	}
	return busy * allCalls / calls, whole, true
}

// slowness returns the rank's work over an ordinary rank's, for a step of the episode and in the whole run. It is not known if no other rank compares with it.
func (t *table) slowness(s episode) (inEpisode, inRun float64, known bool) {
	own, ownWhole, known := workPerPace(t.cells[s.rank], s.first, s.end)
	var others, wholes []float64
	for i := 0; i < len(t.ranks) && known; i += 1 + len(t.ranks)/peersCompared {
		// A rank that has died has made its calls in another span of time.
		if i == s.rank || (t.ranks[i].Length-t.ranks[s.rank].Length).Abs() > t.ranks[s.rank].Length/10 {
			continue
		}
		work, whole, _ := workPerPace(t.cells[i], s.first, s.end)
		if work >= IdleShare*ownWhole {
			others, wholes = append(others, work), append(wholes, whole)
		}
	}
	ordinary := lowerMedian(others)
	if ordinary > 0 {
		return own / ordinary, ownWhole / lowerMedian(wholes), true
	}
	return 0, 0, false
}
