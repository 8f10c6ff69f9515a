package audit

const (
	historyLevels = 4
	historyBits   = 5
	historyWidth  = 1 << historyBits
)

// history holds a rank's checksums after some of its collectives, so that ranks which are at different
// positions can compare their past. Level n has those of the last 32 positions that are multiples of 32^n.
type history [historyLevels][historyWidth]uint64

// sample is a checksum after so many collectives. If the members agree up to there, theirs add up to zero.
type sample struct{ Position, Checksum uint64 }

func (h *history) add(position, checksum uint64) {
	for level := range h {
		h[level][position%historyWidth] = checksum
		if position%historyWidth != 0 {
			return
		}
		position /= historyWidth
	}
}

// samples lists what the history holds at the given position, the latest first.
func (h *history) samples(position uint64) (samples []sample) {
	for level := range h {
		shift := level * historyBits
		latest := position >> shift
		for n := latest; n > 0 && latest-n < historyWidth; n-- {
			if len(samples) == 0 || n<<shift < samples[len(samples)-1].Position {
				samples = append(samples, sample{n << shift, h[level][n%historyWidth]})
			}
		}
	}
	return samples
}

// addSamples adds the checksums at the positions that both lists have.
func addSamples(a, b []sample) (sums []sample) {
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0].Position > b[0].Position:
			a = a[1:]
		case a[0].Position < b[0].Position:
			b = b[1:]
		default:
			sums = append(sums, sample{a[0].Position, a[0].Checksum + b[0].Checksum})
			a, b = a[1:], b[1:]
		}
	}
	return sums
}
