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
type Funnel[T any] struct {
	// pass is called on a goroutine of its own, with all the items that have come since the last call.
	pass func([]T)

	mu      sync.Mutex
	items   []T
	waiting []func()
	busy    bool
}

// NewFunnel defines a funnel. Call it while packages initialize. The function may block.
func NewFunnel[T any](name string, deliver func([]T)) *Funnel[T] {
	f := &Funnel[T]{pass: func(items []T) {
		p := running.Load()
		if p == nil || p.own < outlets || !p.handUp(name, wire.Encode(items)) {
			deliver(items)
		}
	}}
	process.funnels[name] = func(body []byte, delivered func()) {
		items, _ := wire.Decode[[]T](body)
		f.add(items, delivered)
	}
	return f
}

// Pass returns once some rank has delivered the item.
func (f *Funnel[T]) Pass(item T) {
	delivered := make(chan struct{})
	f.add([]T{item}, func() { close(delivered) })
	<-delivered
}

// add calls passed once pass has returned for the items.
func (f *Funnel[T]) add(items []T, passed func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.items, f.waiting = append(f.items, items...), append(f.waiting, passed)
	if !f.busy {
		f.busy = true
		go f.run()
	}
}

func (f *Funnel[T]) run() {
	for items, waiting := f.take(); len(waiting) > 0; items, waiting = f.take() {
		f.pass(items)
		for _, passed := range waiting {
			passed()
		}
	}
}

func (f *Funnel[T]) take() (items []T, waiting []func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	items, waiting = f.items, f.waiting
	f.items, f.waiting, f.busy = nil, nil, len(waiting) > 0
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
