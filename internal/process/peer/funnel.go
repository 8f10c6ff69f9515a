package peer

import (
	"sync"

	"github.com/mpiguard/mpiguard/internal/process/wire"
)

// outlets is how many of the lowest ranks deliver what a funnel brings them.
const outlets = 8

// Funnel brings items of type T from any number of ranks to a few, which deliver them. Each rank has one bundle
// on its way at a time, and joins all that comes meanwhile into the next. So if every rank passes an item at
// once, there are only a few deliveries. An item can be delivered twice.
type Funnel[T any] struct{ bundler *bundler[T] }

// NewFunnel defines a funnel. Call it while packages initialize. The function may block.
func NewFunnel[T any](name string, deliver func([]T)) Funnel[T] {
	b := &bundler[T]{pass: func(items []T) {
		p := running.Load()
		if p == nil || p.own < outlets || !p.handUp(name, wire.Encode(items)) {
			deliver(items)
		}
	}}
	process.funnels[name] = func(body []byte, delivered func()) {
		items, _ := wire.Decode[[]T](body)
		b.add(items, delivered)
	}
	return Funnel[T]{b}
}

// Pass returns once some rank has delivered the item.
func (f Funnel[T]) Pass(item T) {
	delivered := make(chan struct{})
	f.bundler.add([]T{item}, func() { close(delivered) })
	<-delivered
}

// bundler calls pass on a goroutine of its own, with all the items that have come since the last call.
type bundler[T any] struct {
	pass func([]T)

	mu      sync.Mutex
	items   []T
	waiting []func()
	busy    bool
}

// add calls passed once pass has returned for the items.
func (b *bundler[T]) add(items []T, passed func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.items, b.waiting = append(b.items, items...), append(b.waiting, passed)
	if !b.busy {
		b.busy = true
		go b.run()
	}
}

func (b *bundler[T]) run() {
	for items, waiting := b.take(); len(waiting) > 0; items, waiting = b.take() {
		b.pass(items)
		for _, passed := range waiting {
			passed()
		}
	}
}

func (b *bundler[T]) take() (items []T, waiting []func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	items, waiting = b.items, b.waiting
	b.items, b.waiting, b.busy = nil, nil, len(waiting) > 0
	return items, waiting
}

// towardsOutlet returns the rank to which one that is no outlet hands its bundles.
func towardsOutlet(rank int) int { return (rank - outlets) / fanOut }

// handUp gives a bundle to the nearest ancestor that answers, and tells whether that has had it delivered.
func (p *Poller) handUp(topic string, body []byte) bool {
	for to := p.own; to >= outlets; {
		to = towardsOutlet(to)
		answered := make(chan bool, 1)
		p.do(func() {
			if p.unreachable(to) {
				answered <- false
				return
			}
			// As a branch with no ranks below it, the ancestor is pinged for as long as it takes.
			survey := &openSurvey{finish: func(survey *openSurvey) { answered <- len(survey.answers) > 0 }}
			p.openBranch(survey, to, message{Kind: bundle, Topic: topic, Body: body})
		})
		select {
		case delivered := <-answered:
			if delivered {
				return true
			}
		case <-p.stopped:
			return false
		}
	}
	return false
}
