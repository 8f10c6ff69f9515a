package checkpoint

import (
	"cmp"
	"reflect"
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
	"github.com/mpiguard/mpiguard/internal/storage/item"
)

// A Value or an Encoded is saved from the first rank and loaded on all. That is right if all ranks hold
// the same, or if the first alone uses it. The others then hold zero, or still what Load has given them.

// summary stands for the bytes of a single value.
type summary struct {
	length   int64
	checksum uint32
}

// loaded is what Load has given this process as a single value.
type loaded struct {
	summary summary
	// data is kept only for a type whose equal values can have different encodings, and so different summaries.
	data []byte
}

// lastLoaded maps an item's name to what was loaded for it. It belongs to the process, since nothing else joins a plain Load to a later Save.
var lastLoaded sync.Map

// isAsLoaded tells whether this rank still holds the single value that the last Load has given it.
func (p *part) isAsLoaded() bool {
	stored, _ := lastLoaded.Load(p.Name)
	last, _ := stored.(loaded)
	if last.summary == p.summary || last.data == nil || p.Encoding == nil {
		return last.summary == p.summary
	}
	same, _ := p.Encoding.Same(slices.Clone(last.data), p.data.Join()) // Another type may have had the name.
	return same
}

func summarize(data codec.Parts) summary {
	sum := summary{length: int64(data.Len())}
	for _, piece := range data {
		sum.checksum = checkpointfile.Sum(sum.checksum, piece)
	}
	return sum
}

// content returns what would be stored of a Go value.
func (p *part) content() (codec.Parts, error) {
	if p.Form != item.Value {
		return p.Encoding.Encode()
	}
	if !hasUnusedBytes(p.GoType) {
		return codec.Parts{p.memory}, nil
	}
	copied := slices.Clone(p.memory)
	clearUnusedBytes(p.GoType, copied)
	return codec.Parts{copied}, nil
}

// hasUnusedBytes tells whether the type may have padding or fields that are left out, as any struct may.
func hasUnusedBytes(goType reflect.Type) bool {
	for goType.Kind() == reflect.Array {
		goType = goType.Elem()
	}
	return goType.Kind() == reflect.Struct
}

// clearUnusedBytes clears the padding, which can differ between equal values, and the fields that are left out.
func clearUnusedBytes(goType reflect.Type, memory []byte) {
	if !hasUnusedBytes(goType) || len(memory) == 0 {
		return
	}
	if goType.Kind() == reflect.Array {
		for element := range slices.Chunk(memory, int(goType.Elem().Size())) {
			clearUnusedBytes(goType.Elem(), element)
		}
		return
	}
	var end uintptr
	for field := range goType.Fields() {
		if !codec.IsLeftOut(field) {
			clear(memory[end:field.Offset])
			end = field.Offset + field.Type.Size()
			clearUnusedBytes(field.Type, memory[field.Offset:end])
		}
	}
	clear(memory[end:])
}

// finishLoading remembers a single value as this rank now holds it.
func (p *part) finishLoading(rank int) {
	if p.Form == item.Value {
		clearUnusedBytes(p.GoType, p.memory)
	}
	if rank == 0 {
		return
	}
	data, _ := p.content() // A failure comes again in Save.
	last := loaded{summary: summarize(data)}
	if p.Form == item.Encoded && p.Encoding.MayVary() {
		last.data = data.Join()
	}
	lastLoaded.Store(p.Name, last)
}

// takeContent leaves the data nil on another rank than the first if its single value is zero, which need not be encodable.
func (p *part) takeContent(rank int) (err error) {
	othersSingle := p.IsReplicated() && rank != 0
	if othersSingle && p.Form == item.Encoded && p.Encoding.IsZero() {
		return nil
	}
	p.data, err = p.content()
	if othersSingle && p.Form == item.Value && !slices.ContainsFunc(p.data[0], func(b byte) bool { return b != 0 }) {
		p.data = nil
	}
	return err
}

// compareSingles refuses single values that differ from the first rank's, whose summaries first returns. It is collective.
func (s *session) compareSingles(first func(part int) summary) error {
	differs, inUse := make([]bool, len(s.parts)), make([]bool, len(s.parts))
	for i, p := range s.parts {
		if p.IsReplicated() && s.Rank != 0 {
			differs[i] = p.summary != first(i)
			inUse[i] = p.data != nil && !p.isAsLoaded()
		}
	}
	onAnyRank := slices.Concat(differs, inUse)
	if err := native.Combine(s.Handle, onAnyRank, native.LogicalOr); err != nil {
		return err
	}
	for i, p := range s.parts {
		if !onAnyRank[i] || !onAnyRank[len(s.parts)+i] {
			continue
		}
		if err := s.shareError(s.compareExactly(p, differs[i])); err != nil {
			return err
		}
	}
	return nil
}

// compareExactly compares the values themselves where their summaries differ, since equal values can have different encodings.
func (s *session) compareExactly(p *part, differs bool) (err error) {
	if p.Form == item.Encoded {
		mine := p.data.Join()
		first, failure := native.BroadcastBytes(s.Handle, mine, 0)
		if failure != nil {
			return failure
		}
		if differs && p.data != nil {
			var same bool
			same, err = p.Encoding.Same(first, mine)
			differs = !same
		}
	}
	if !differs {
		return nil
	}
	return cmp.Or(aboutItem(p.Name, err), core.Refuse(errhandler.ErrNotSame,
		"%q is not what the first rank holds, whose value all ranks would load; use checkpoint.PerRank for a value that each rank has for itself", p.Name))
}
