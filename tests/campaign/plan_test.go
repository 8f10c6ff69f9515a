package campaign

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// plan is a correct program. The test and every rank draw the same one from its seed.
type plan struct {
	ranks int
	// usesRun says that it starts through mpi.Run, and not Init.
	usesRun bool
	// tolerant starts it under ULFM, and recovers runs its steps in ulfm.Run.
	tolerant, recovers bool
	// listens has a goroutine wait for messages throughout. Beside it, and before
	// the steps, ulfm.Run is called emptyRuns times with nothing to do.
	listens   bool
	emptyRuns int
	steps     []*step
	all       []*step
	// slow is the one step that takes seconds, or nil.
	slow *step
}

// step is something that all ranks of a communicator do.
type step struct {
	id, variant, length int
	kind                *kind
	// goRanks has a bit for each rank that makes a step of C's from Go instead.
	goRanks uint8
	// inner is done while the step's object or request is open.
	inner []*step
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newPlan(seed uint64, hasULFM bool) *plan {
	random := rand.New(rand.NewPCG(seed, 0))
	p := &plan{ranks: pick(random, 1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6, 7, 8), usesRun: random.IntN(4) > 0}
	p.tolerant = random.IntN(3) > 0 && hasULFM
	p.recovers = random.IntN(8) == 0 || random.IntN(2) == 0 && p.tolerant
	p.steps = p.draw(random, 2+random.IntN(3), 2)
	if random.IntN(3) == 0 {
		p.addSlowStep(random)
	}
	p.listens = random.IntN(4) == 0
	if p.listens && p.tolerant {
		p.emptyRuns = pick(random, 0, 600, 600)
	} else if p.listens {
		p.emptyRuns = pick(random, 0, 10) // Without ULFM each call is dear, and has no agreement to disturb.
	}
	if random.IntN(2) == 0 {
		p.moveToC(random)
	}
	return p
}

func (p *plan) draw(random *rand.Rand, count, depth int) (steps []*step) {
	for len(steps) < count {
		s := &step{id: len(p.all) + 1, kind: &kinds[random.IntN(len(kinds))], variant: random.IntN(840), length: pick(random, 0, 1, 3, 100, 600, 40_000)}
		if s.kind.nests && depth == 0 {
			continue
		}
		p.all, steps = append(p.all, s), append(steps, s)
		if s.kind.nests {
			s.inner = p.draw(random, 1+random.IntN(2), depth-1)
		}
	}
	return steps
}

func (p *plan) addSlowStep(random *rand.Rand) {
	p.slow = &step{id: len(p.all) + 1, kind: pick(random, &lateness, &longTimer, &slowDisk, &slowDisk, &slowDisk), variant: random.IntN(840), length: 100}
	list := &p.steps
	if host := pick(random, p.all...); host.kind.nests {
		list = &host.inner
	}
	*list, p.all = slices.Insert(*list, random.IntN(len(*list)+1), p.slow), append(p.all, p.slow)
}

func describe(steps []*step) string {
	var parts []string
	for _, s := range steps {
		part := fmt.Sprintf("%d:%s/%d/%d", s.id, s.kind.name, s.variant, s.length)
		if s.goRanks != 0 {
			part += fmt.Sprintf("/Go on %08b", s.goRanks)
		}
		if s.inner != nil {
			part += "(" + describe(s.inner) + ")"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

func (p *plan) String() string {
	return fmt.Sprintf("%d ranks, Run %v, ULFM %v, ulfm.Run %v, listener %v beside %d empty runs: %s",
		p.ranks, p.usesRun, p.tolerant, p.recovers, p.listens, p.emptyRuns, describe(p.steps))
}
