package campaign

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
)

// restartPlan is a program that saves after every step, and the moment at which it is killed.
// The test and every rank draw the same one from its seed.
type restartPlan struct {
	seed              uint64
	ranks, otherRanks int
	steps             int
	// solvers take each step in turn. Each has a checkpoint of its own, so that one's refusal hides no other's result.
	solvers []solverPlan
	// dynamic are the types that the program registers.
	dynamic []reflect.Type
	kill    struct {
		rank, step, solver int
		// delay is counted from the start of the solver's Save. Without one, the rank dies before that.
		delay time.Duration
	}
}

type solverPlan struct {
	items []*itemPlan
	// mistake concerns one of the items.
	mistake mistake
	// divergesAt is the first step at which the ranks differ, in a solver that has that mistake.
	divergesAt int
}

type mistake string

const (
	noMistake      mistake = ""
	impossibleType mistake = "a type that cannot be saved"
	renamedField   mistake = "a field that is renamed later"
	differentRanks mistake = "one value for ranks that differ"
)

type itemKind string

const (
	arrayItem   itemKind = "Array"
	shareItem   itemKind = "Share"
	blockItem   itemKind = "Block"
	fieldItem   itemKind = "Field"
	valueItem   itemKind = "Value"
	encodedItem itemKind = "Encoded"
	perRankItem itemKind = "PerRank"
)

type itemPlan struct {
	name string
	kind itemKind
	valueType
	seed uint64
	// shape is a Block's or a field's. An Array has as many elements, and so has a Share at first.
	shape             []int
	periodic, corners bool
	// firstRankOnly says that no other rank uses the Value or Encoded.
	firstRankOnly bool
	// divergesAt is the step from which the last rank's Value or Encoded is its own, or 0 for never.
	divergesAt int
}

const (
	// restartStream is none of a plan's, a fault's or the surroundings'.
	restartStream = 128
	solversInPlan = 12
)

func newRestartPlan(seed uint64) *restartPlan {
	random := rand.New(rand.NewPCG(seed, restartStream))
	p := &restartPlan{seed: seed, ranks: pick(random, 1, 2, 2, 3, 3, 4, 6), steps: 3 + random.IntN(3)}
	for p.otherRanks == 0 || p.otherRanks == p.ranks {
		p.otherRanks = pick(random, 1, 2, 3, 4, 5)
	}
	p.dynamic = []reflect.Type{reflect.TypeFor[float64](), reflect.TypeFor[particle](), reflect.TypeFor[*options]()}
	for range 3 {
		p.dynamic = append(p.dynamic, generateStruct(random, 2))
	}
	for range solversInPlan {
		p.solvers = append(p.solvers, drawSolver(random, p.steps))
	}
	// The last step is always left for the jobs that resume, so that they save too.
	p.kill.rank, p.kill.step, p.kill.solver = random.IntN(p.ranks), 1+random.IntN(p.steps-1), random.IntN(solversInPlan)
	if random.IntN(4) > 0 {
		p.kill.delay = time.Microsecond << random.IntN(13)
	}
	return p
}

func drawSolver(random *rand.Rand, steps int) (s solverPlan) {
	for range 1 + random.IntN(4) {
		kind := pick(random, arrayItem, shareItem, blockItem, fieldItem, valueItem, encodedItem, encodedItem, encodedItem, perRankItem)
		item := drawItem(random, kind)
		item.firstRankOnly = random.IntN(4) == 0
		s.items = append(s.items, item)
	}
	var mistaken *itemPlan
	if random.IntN(3) == 0 {
		s.mistake = pick(random, impossibleType, renamedField, differentRanks, differentRanks)
	}
	switch s.mistake {
	case impossibleType:
		mistaken = drawItem(random, pick(random, arrayItem, shareItem, blockItem, valueItem, encodedItem, encodedItem, perRankItem))
		mistaken.valueType = pick(random, impossibleTypes...)
	case renamedField:
		mistaken = drawItem(random, pick(random, arrayItem, shareItem, blockItem, fieldItem, valueItem, encodedItem, encodedItem, perRankItem))
		mistaken.valueType = renamedType
	case differentRanks:
		s.divergesAt = 1 + random.IntN(steps)
		mistaken = drawItem(random, pick(random, valueItem, encodedItem))
		mistaken.divergesAt = s.divergesAt
	case noMistake:
	}
	if mistaken != nil {
		s.items = slices.Insert(s.items, random.IntN(len(s.items)+1), mistaken)
	}
	for i, item := range s.items {
		item.name = fmt.Sprintf("item%d-%x", i, uint16(item.seed))
	}
	return s
}

func drawItem(random *rand.Rand, kind itemKind) *itemPlan {
	item := &itemPlan{kind: kind, valueType: pick(random, plainTypes...), seed: random.Uint64()}
	item.shape, item.periodic, item.corners = []int{pick(random, 1, 2, 7, 20), pick(random, 1, 3, 11)}, random.IntN(2) == 0, random.IntN(2) == 0
	switch {
	case kind == arrayItem, kind == shareItem:
		item.shape[0]-- // It may be empty.
	case (kind == encodedItem || kind == perRankItem) && random.IntN(5) > 0:
		item.valueType = pick(random, richTypes...)
	}
	return item
}

// refusals lists the classes of which one must end a solver that resumes on so many ranks. Without any, it must finish.
func (p *restartPlan) refusals(s solverPlan, ranks int) (classes []errhandler.Class) {
	if s.mistake == impossibleType || s.mistake == renamedField {
		classes = append(classes, errhandler.ErrType)
	}
	if ranks != p.ranks && slices.ContainsFunc(s.items, func(item *itemPlan) bool { return item.kind == perRankItem }) {
		classes = append(classes, errhandler.ErrCount)
	}
	// This one comes in Save, and so only after a Load that has succeeded.
	if s.mistake == differentRanks && ranks > 1 && classes == nil {
		classes = append(classes, errhandler.ErrNotSame)
	}
	return classes
}

// savedSteps lists the steps at which the killed job can have left a solver's checkpoint.
func (p *restartPlan) savedSteps(solver int) []int {
	steps := []int{p.kill.step - 1}
	if solver < p.kill.solver {
		steps = []int{p.kill.step}
	} else if solver == p.kill.solver && p.kill.delay > 0 {
		steps = append(steps, p.kill.step)
	}
	for i := range steps {
		if p.solvers[solver].mistake == differentRanks && p.ranks > 1 { // A Save that is refused leaves the old file.
			steps[i] = min(steps[i], p.solvers[solver].divergesAt-1)
		}
	}
	return steps
}

func (item *itemPlan) String() string {
	return fmt.Sprintf("%s is a %s of %v", item.name, item.kind, item.goType)
}

func (s solverPlan) String() string {
	var parts []string
	for _, item := range s.items {
		parts = append(parts, item.String())
	}
	return fmt.Sprintf("%s; the mistake is %q", strings.Join(parts, ", "), s.mistake)
}

func (p *restartPlan) String() string {
	return fmt.Sprintf("%d steps on %d ranks, and then on %d; killed at %+v; registered %v", p.steps, p.ranks, p.otherRanks, p.kill, p.dynamic)
}
