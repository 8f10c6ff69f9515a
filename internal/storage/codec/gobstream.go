package codec

import (
	"bytes"
	"encoding/binary"
	"math"
)

// The numbers that package gob documents for its built-in types.
const (
	gobFloat     = 4 // Those up to here are one number each.
	gobBytes     = 5
	gobString    = 6
	gobComplex   = 7
	gobInterface = 8
)

// The forms of a type's definition, in the order of the fields of gob's wireType. The later ones encode themselves.
const (
	gobArray = iota
	gobSlice
	gobStruct
	gobMap
)

// gobType is a type that a gob stream defines.
type gobType struct {
	form, key, elem int
	fields          []gobField
}

type gobField struct {
	name   string
	typeID int
}

// gobStream is what a stream of one value says of its types, which package gob does not tell.
type gobStream struct {
	input
	types map[int]gobType
	root  int
	// concrete holds the types in interfaces, by their registered names.
	concrete map[string]int
}

// scanGob reads the types of a stream. It walks the whole value, so each count in a stream that passes is backed by data.
func scanGob(data []byte) (*gobStream, error) {
	s := &gobStream{input: input{rest: data}, types: map[int]gobType{}, concrete: map[string]int{}}
	s.unsigned() // the length of the first message
	s.root = s.definitions()
	s.outermost(s.root, 0)
	if s.damaged || len(s.rest) > 0 {
		return nil, errDamaged
	}
	return s, nil
}

func (s *gobStream) unsigned() (word uint64) {
	first := s.take(1)
	if first == nil {
		return 0
	}
	if first[0] < 0x80 {
		return uint64(first[0])
	}
	for _, next := range s.take(-int(int8(first[0]))) {
		word = word<<8 | uint64(next)
	}
	return word
}

func (s *gobStream) count() int { return int(min(s.unsigned(), math.MaxInt/2)) }

func (s *gobStream) signed() int {
	word := s.unsigned()
	return int(word>>1) ^ -int(word&1)
}

// eachField calls read with the number of each field of a struct.
func (s *gobStream) eachField(read func(number int)) {
	for number, step := -1, s.count(); step > 0; step = s.count() {
		number = min(number+step, math.MaxInt/2)
		read(number)
	}
}

// definitions reads the definitions of types in front of a value, and returns that value's type.
func (s *gobStream) definitions() int {
	for {
		id := s.signed()
		if id >= 0 {
			return id
		}
		s.eachField(func(form int) { s.types[-id] = s.definition(form) })
		s.unsigned() // the length of the next message
	}
}

func (s *gobStream) definition(form int) gobType {
	t := gobType{form: form}
	s.eachField(func(number int) {
		switch {
		case number == 0:
			s.nameAndID()
		case form == gobStruct:
			for left := s.count(); left > 0 && !s.damaged; left-- {
				t.fields = append(t.fields, s.nameAndID())
			}
		case form == gobMap && number == 1:
			t.key = s.signed()
		case form == gobArray && number == 2:
			s.unsigned() // its length
		default:
			t.elem = s.signed()
		}
	})
	return t
}

func (s *gobStream) nameAndID() (f gobField) {
	s.eachField(func(number int) {
		if number == 0 {
			f.name = string(s.take(s.count()))
		} else {
			f.typeID = s.signed()
		}
	})
	return f
}

// outermost skips a value that is not within another. Unless it is a struct, it has a zero in front.
func (s *gobStream) outermost(id, depth int) {
	if s.types[id].form != gobStruct {
		s.unsigned()
	}
	s.skip(id, depth)
}

func (s *gobStream) skip(id, depth int) {
	const deepest = 1 << 20 // Package gob needs nearly a goroutine's largest stack for that.
	t, defined := s.types[id]
	switch {
	case depth > deepest || id <= 0 || id > gobInterface && !defined:
		s.fail()
	case id <= gobFloat:
		s.unsigned()
	case id == gobComplex:
		s.unsigned()
		s.unsigned()
	case id == gobBytes || id == gobString || t.form > gobMap:
		s.take(s.count())
	case id == gobInterface:
		name := string(s.take(s.count()))
		if name != "" {
			s.concrete[name] = s.definitions()
			s.unsigned() // the value's length
			s.outermost(s.concrete[name], depth+1)
		}
	case t.form == gobStruct:
		s.eachField(func(number int) {
			if number >= len(t.fields) {
				s.fail()
				return
			}
			s.skip(t.fields[number].typeID, depth+1)
		})
	default:
		for left := s.count(); left > 0 && !s.damaged; left-- {
			if t.form == gobMap {
				s.skip(t.key, depth+1)
			}
			s.skip(t.elem, depth+1)
		}
	}
}

// nameInSample returns the registered name with which a stream of one interface starts.
func nameInSample(sample []byte) string {
	s := gobStream{input: input{rest: sample}}
	s.unsigned() // the message's length
	s.unsigned() // the interface's type
	s.unsigned() // a zero
	return string(s.take(s.count()))
}

func appendGobText(data, text []byte) []byte {
	length := bytes.TrimLeft(binary.BigEndian.AppendUint64(nil, uint64(len(text))), "\x00")
	if len(text) >= 0x80 {
		data = append(data, byte(-len(length)))
	}
	return append(append(data, length...), text...)
}

// emptyStructSample returns the stream of an interface that holds a struct without fields, under a
// registered name. Gob decodes that as any struct, even one that it cannot encode for lack of exported fields.
func emptyStructSample(name string) []byte {
	const (
		defineType65 = "\xff\x81\x03\x01\x02\xff\x82\x00\x00\x00"
		emptyType65  = "\xff\x82\x01\x00"
	)
	first := append(appendGobText([]byte{gobInterface << 1, 0}, []byte(name)), defineType65...)
	return appendGobText(appendGobText(nil, first), []byte(emptyType65))
}
