package codec

import "encoding/binary"

// maxShapes bounds the types in one description, and with that the depth of all work on it.
const maxShapes = 10_000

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
		s.kind, s.length = kind(min(code, int(kindCount))), in.number()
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
		case kindCount:
			in.fail()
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

// measure works out leastBytes, and returns it. It is negative if no Go type has the shape, as when a struct holds itself.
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
