package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/native"
)

const (
	// Beyond smallObject members, only the first lists a leak.
	smallObject = 8
	leaksShown  = 20
)

type leaks struct {
	order []string
	times map[string]int
}

func (l *leaks) add(text string) {
	if l.times == nil {
		l.times = map[string]int{}
	}
	if l.times[text]++; l.times[text] == 1 {
		l.order = append(l.order, text)
	}
}

func (l *leaks) requests() {
	for _, p := range pending.Values() {
		if !p.Base.lost() {
			l.add(fmt.Sprintf("%s on %q at %s was never completed or freed", p.Call.Op().Name, p.Base.Name(), p.Place()))
		}
		p.request.Abandon()
	}
}

func (l *leaks) objects() {
	for _, b := range liveObjects() {
		if b.Adopted || b.lost() {
			continue
		}
		if !b.predefined && (b.Rank == 0 || b.Size <= smallObject) {
			l.add(fmt.Sprintf("the %s %q, made by %s at %s, was never freed or closed", kinds[b.kind].noun, b.Name(), b.made.Function, b.made.Place))
		}
		if b.kind == native.KindComm && config.Peers {
			l.messages(b)
		}
	}
}

// messages also completes their sends, which MPI_Finalize may not survive.
func (l *leaks) messages(b *Base) {
	_ = native.Drain(b.Handle, native.AnyTag, func(from int, _ []byte) {
		l.add(fmt.Sprintf("a message from %d on %q was never received", from, b.Name()))
	})
}

func (l *leaks) print() {
	for _, text := range l.order[:min(len(l.order), leaksShown)] {
		if l.times[text] > 1 {
			text = fmt.Sprintf("%s (%d times)", text, l.times[text])
		}
		abort.Warn("leak: " + text)
	}
	if len(l.order) > leaksShown {
		abort.Warn(fmt.Sprintf("leak: and %d more", len(l.order)-leaksShown))
	}
}

// freeLeakedWindows goes by ID, which gives all ranks one order.
func freeLeakedWindows() {
	objects := liveObjects()
	slices.SortFunc(objects, func(a, b *Base) int { return cmp.Compare(a.ID, b.ID) })
	for _, b := range objects {
		if b.EndEpochs != nil {
			b.EndEpochs()
			_ = b.FreeHandle()
		}
	}
}
