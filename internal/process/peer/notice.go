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

func (p *Poller) pass(m message) {
	if p.closing && !process.notices[m.Topic].urgent || time.Since(p.passed[m.Topic]) < duplicateWindow {
		return
	}
	p.passed[m.Topic] = time.Now()
	if c := (&noticeInTransit{notice: m, route: route(p.own)}); p.step(c) {
		p.noticesInTransit = append(p.noticesInTransit, c)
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
		if near := (rank - 1) / unit * unit; near > fanOut && !slices.Contains(ranks, near) {
			ranks = append(ranks, near)
		}
	}
	return ranks
}

// step sends the notice to the next rank on its route, and tells whether there was one.
func (p *Poller) step(c *noticeInTransit) bool {
	if c.send != nil {
		p.Log.Debug("notice goes around a rank", "topic", c.notice.Topic, "silent", c.send.to)
	}
	c.route = slices.DeleteFunc(c.route, p.unreachable)
	if len(c.route) == 0 {
		process.notices[c.notice.Topic].arrive(c.notice.Body)
		return false
	}
	// One silent rank suggests more, and each would take its own time to find.
	if c.send != nil && !c.pinged {
		c.pinged = true
		for _, rank := range c.route[1:] {
			p.send(rank, message{Kind: ping})
		}
	}
	c.send, c.route = p.send(c.route[0], c.notice), c.route[1:]
	return true
}

func (p *Poller) trackNotices() {
	p.noticesInTransit = slices.DeleteFunc(p.noticesInTransit, func(c *noticeInTransit) bool {
		return c.send.delivered() || p.overdue(c.send) && !p.step(c)
	})
}
