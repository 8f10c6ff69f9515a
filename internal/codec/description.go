package codec

import (
	"encoding/binary"
	"errors"
	"math"
)

// maxShapes bounds the types in one description, and with that the depth of all work on it.
const maxShapes = 10_000

var errDamaged = errors.New("its encoding is damaged")

func appendText[Text string | []byte](data []byte, text Text) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// describe lists a shape and all that it contains. They refer to each other by their places in the list.
func (s *shape) describe() (data []byte) {
	list, places := []*shape{s}, map[*shape]int{s: 0}
	refer := func(inner *shape) {
		if inner == nil {
			return
		}
		if _, listed := places[inner]; !listed {
			places[inner], list = len(list), append(list, inner)
		}
		data = binary.AppendUvarint(data, uint64(places[inner]))
	}
	for i := 0; i < len(list); i++ {
		next := list[i]
		data = binary.AppendUvarint(append(data, byte(next.kind)), uint64(next.length+len(next.fields)+len(next.name)))
		data = append(data, next.name...)
		refer(next.key)
		refer(next.elem)
		for _, f := range next.fields {
			data = appendText(data, f.name)
			refer(f.shape)
		}
	}
	return data
}

// input is bytes that are being read. After the first that are missing, it is damaged and gives zeros.
type input struct {
	rest    []byte
	damaged bool
}

func (in *input) fail() { in.rest, in.damaged = nil, true }

func (in *input) take(length int) (taken []byte) {
	if length > len(in.rest) {
		in.fail()
		return nil
	}
	taken, in.rest = in.rest[:length:length], in.rest[length:]
	return taken
}

func (in *input) number() int {
	number, length := binary.Uvarint(in.rest)
	if length <= 0 || number > math.MaxInt {
		in.fail()
		return 0
	}
	in.rest = in.rest[length:]
	return int(number)
}

func (in *input) text() []byte { return in.take(in.number()) }

func parseDescription(data []byte) (*shape, error) {
	in, list := input{rest: data}, []*shape{new(shape)}
	referred := func() *shape {
		place := in.number()
		if place == len(list) && place < maxShapes {
			list = append(list, new(shape))
		}
		if place >= len(list) {
			in.fail()
			return nil
		}
		return list[place]
	}
	for i := 0; i < len(list) && !in.damaged; i++ {
		s, code := list[i], in.number()
		s.kind, s.length = kind(min(code, int(kinds))), in.number()
		switch s.kind {
		case kindMap:
			s.key = referred()
			s.elem = referred()
		case kindArray, kindSlice, kindPointer:
			s.elem = referred()
		case kindStruct:
			for ; s.length > 0 && !in.damaged; s.length-- {
				s.fields = append(s.fields, field{name: string(in.text()), shape: referred()})
			}
		case kindGob, kindBinary:
			s.name, s.length = string(in.take(s.length)), 0
		case kinds:
			in.fail()
		default:
		}
	}
	if in.damaged || len(in.rest) > 0 {
		return nil, errDamaged
	}
	for _, s := range list {
		if s.measure() <= 0 {
			return nil, errDamaged
		}
	}
	return list[0], nil
}

// measure works out leastBytes. That stays negative if no Go type has the shape, as when a struct holds itself.
func (s *shape) measure() int {
	const beyondAnyMemory = 1 << 48
	if s.leastBytes != 0 {
		return s.leastBytes
	}
	s.leastBytes = -1
	total := 0
	switch {
	case s.kind.isNumber():
		total = s.length
	case s.kind == kindArray && s.length > 0:
		if s.elem.measure() < 0 || s.length > beyondAnyMemory/s.elem.leastBytes {
			return -1
		}
		total = s.length * s.elem.leastBytes
	case s.kind == kindStruct:
		for _, f := range s.fields {
			total += f.measure()
			if f.leastBytes < 0 || total > beyondAnyMemory {
				return -1
			}
		}
	}
	if total <= beyondAnyMemory {
		s.leastBytes = max(total, 1) // An empty struct or array takes a byte, so that any count is bounded by the data.
	}
	return s.leastBytes
}
