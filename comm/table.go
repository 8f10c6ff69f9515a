package comm

import (
	"strings"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// row describes a collective, in all its forms. internal/calls/native/collective.c has its other half.
type row struct {
	name       string
	send, recv shape
	root       rooting
	// reduces says that it takes an Op, and exclusive that rank 0 gets the Op's identity.
	reduces, exclusive bool
	inPlace            inPlaceRule
	// persistent says that it has that form too.
	persistent bool
	// steps is zero unless the blocking form depends on the ranks' thread levels.
	steps core.HostSteps

	pattern native.Pattern
	ops     [3]*call.Op // by form
}

// shape says how a buffer is divided.
type shape uint8

const (
	unused  shape = iota + 1
	block         // this rank's alone
	blocks        // an equal one for each rank
	counted       // one for each rank, by a list of counts
)

// rooting says what sets the root apart.
type rooting uint8

const (
	noRoot rooting = iota
	rootSends
	rootReceives
)

// inPlaceRule says how the two buffers may share memory.
type inPlaceRule uint8

const (
	oneBuffer inPlaceRule = iota + 1 // there is only recv
	sameSlice                        // they are one slice
	ownBlock                         // the block is the whole, or this rank's part of it
	atStart                          // the block is the whole, or its start
)

var (
	barrier            = define(row{name: "Barrier", send: unused, recv: unused, inPlace: oneBuffer, steps: core.HostSteps{OneHost: 2, Several: 2}})
	bcast              = define(row{name: "Bcast", send: unused, recv: block, root: rootSends, inPlace: oneBuffer, persistent: true, steps: core.HostSteps{OneHost: 1, Several: 1}})
	reduce             = define(row{name: "Reduce", send: block, recv: block, root: rootReceives, reduces: true, inPlace: sameSlice, steps: core.HostSteps{OneHost: 1, Several: 1}})
	allreduce          = define(row{name: "Allreduce", send: block, recv: block, reduces: true, inPlace: sameSlice, persistent: true, steps: core.StepsOfAllreduce})
	scan               = define(row{name: "Scan", send: block, recv: block, reduces: true, inPlace: sameSlice, steps: core.HostSteps{OneHost: 1, Several: 2}})
	exscan             = define(row{name: "Exscan", send: block, recv: block, reduces: true, exclusive: true, inPlace: sameSlice})
	reduceScatterBlock = define(row{name: "ReduceScatterBlock", send: blocks, recv: block, reduces: true, inPlace: atStart})
	reduceScatter      = define(row{name: "ReduceScatter", send: counted, recv: block, reduces: true, inPlace: atStart})
	gather             = define(row{name: "Gather", send: block, recv: blocks, root: rootReceives, inPlace: ownBlock})
	scatter            = define(row{name: "Scatter", send: blocks, recv: block, root: rootSends, inPlace: ownBlock})
	allgather          = define(row{name: "Allgather", send: block, recv: blocks, inPlace: ownBlock})
	alltoall           = define(row{name: "Alltoall", send: blocks, recv: blocks, inPlace: sameSlice})
	gatherv            = define(row{name: "Gatherv", send: block, recv: counted, root: rootReceives, inPlace: ownBlock})
	scatterv           = define(row{name: "Scatterv", send: counted, recv: block, root: rootSends, inPlace: ownBlock})
	allgatherv         = define(row{name: "Allgatherv", send: block, recv: counted, inPlace: ownBlock})
	alltoallv          = define(row{name: "Alltoallv", send: counted, recv: counted, inPlace: sameSlice})
)

var table []*row

func define(r row) *row {
	fits := map[inPlaceRule]bool{
		oneBuffer: r.send == unused,
		sameSlice: r.send == r.recv,
		ownBlock:  (r.send == block) != (r.recv == block),
		atStart:   r.send != block && r.recv == block,
	}
	if r.send == 0 || r.recv == 0 || !fits[r.inPlace] {
		panic("mpiguard: the row of " + r.name + " is incomplete, or its in-place rule does not fit its shapes")
	}
	r.pattern = native.PatternNamed(r.name)
	r.ops[native.Blocking] = call.Define(r.name, call.Collective)
	r.ops[native.Nonblocking] = call.Define("I"+strings.ToLower(r.name[:1])+r.name[1:], call.Collective)
	if r.persistent {
		r.ops[native.Repeated] = call.Define(r.name+"Init", call.Collective)
	}
	table = append(table, &r)
	return &r
}

// isCounted tells whether the row is a v form.
func (r *row) isCounted() bool { return r.send == counted || r.recv == counted }

// sharesCounts tells whether all ranks of a v form give one list.
func (r *row) sharesCounts() bool { return r.isCounted() && r.send != r.recv && r.root == noRoot }
