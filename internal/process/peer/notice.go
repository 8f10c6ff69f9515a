package peer

import (
	"math/bits"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/process/wire"
)

// duplicateWindow is the time within which further notices of a topic count as the same one.
const duplicateWindow = 200 * time.Millisecond

// Notice is a message of type T that climbs the tree to the lowest rank that
// answers. Of many that are sent at once, one arrives.
type Notice[T any] struct{ name string }

type noticeTopic struct {
	arrive func(body []byte)
	urgent bool
}

// NewNotice defines a notice. Call it while packages initialize. The function
// runs on the poller, and must not block. An urgent notice travels after Close too.
func NewNotice[T any](name string, urgent bool, arrive func(T)) Notice[T] {
	process.notices[name] = noticeTopic{urgent: urgent, arrive: func(body []byte) {
		if value, err := wire.Decode[T](body); err == nil {
			arrive(value)
		}
	}}
	return Notice[T]{name}
}

// Tell sends the notice. Without a poller it arrives here.
func (n Notice[T]) Tell(value T) {
	m := message{Kind: notice, Topic: n.name, Body: wire.Encode(value)}
	if p := running.Load(); p != nil {
		p.do(func() { p.pass(m) })
	} else {
		process.notices[n.name].arrive(m.Body)
	}
}

// noticeInTransit is a notice on its way up, with the ranks to try if its receiver is silent.
type noticeInTransit struct {
	notice message
	route  []int
	send   *pendingSend
	// pinged says that the whole route has been tried at once.
	pinged bool
}

// pass sends a notice on towards the lowest rank, unless one of its topic has just gone there.
func (p *Poller) pass(m message) {
	if p.closing && !process.notices[m.Topic].urgent || time.Since(p.passed[m.Topic]) < duplicateWindow {
		return
	}
	p.passed[m.Topic] = time.Now()
	transit := &noticeInTransit{notice: m, route: route(p.own)}
	if p.step(transit) {
		p.noticesInTransit = append(p.noticesInTransit, transit)
	}
}

// route lists the rank's ancestors, and then the root's stand-ins. In case a whole host is silent, it
// ends with ranks at shrinking distances. All are lower than rank, so a notice never goes round.
func route(rank int) []int {
	var ranks []int
	for above := rank; above > 0; {
		above = (above - 1) / fanOut
		ranks = append(ranks, above)
	}
	for standIn := 1; standIn < min(rank, fanOut+1); standIn++ {
		ranks = append(ranks, standIn)
	}
	for unit := 1 << bits.Len(uint(rank)); unit > 0; unit /= 2 {
		near := (rank - 1) / unit * unit
		if near > fanOut && !slices.Contains(ranks, near) {
			ranks = append(ranks, near)
		}
	}
	return ranks
}

// step sends the notice to the next rank on its route, and tells whether there was one.
func (p *Poller) step(transit *noticeInTransit) bool {
	if transit.send != nil {
		p.Log.Debug("notice goes around a rank", "topic", transit.notice.Topic, "silent", transit.send.to)
	}
	transit.route = slices.DeleteFunc(transit.route, p.unreachable)
	if len(transit.route) == 0 {
		process.notices[transit.notice.Topic].arrive(transit.notice.Body)
		return false
	}
	// One silent rank suggests more, and each would take its own time to find.
	if transit.send != nil && !transit.pinged {
		transit.pinged = true
		for _, rank := range transit.route[1:] {
			p.send(rank, message{Kind: ping})
		}
	}
	transit.send, transit.route = p.send(transit.route[0], transit.notice), transit.route[1:]
	return true
}

func (p *Poller) trackNotices() {
	p.noticesInTransit = slices.DeleteFunc(p.noticesInTransit, func(transit *noticeInTransit) bool {
		return transit.send.delivered() || p.overdue(transit.send) && !p.step(transit)
	})
}
