package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// A pointer or slice may refer to a part of another, as the rows of a matrix do to its cells. Each is encoded in full, and
// links after the value say which lies where. The decoder then moves them there, and reads the value a second time.

// link says that an object lies in another.
type link struct {
	inner, outer int
	// spare is inner's capacity beyond its length, into which an append writes.
	spare int
	// path is the index of an element of outer, and then that of a field or an array's element for each further level.
	path []int
}

// region is the memory of an object that is being encoded.
type region struct {
	number, spare int
	start, end    uintptr
	elem          *shape
}

func (e *encoder) addRegion(o object, s *shape) {
	if s.kind == kindPointer {
		o.length, o.capacity = 1, 1
	}
	start, size := uintptr(o.address), s.elem.goType.Size()
	if o.capacity > 0 && size > 0 {
		e.regions = append(e.regions, region{e.count, o.capacity - o.length, start, start + uintptr(o.length)*size, s.elem})
	}
}

// nestingLevels counts the structs and arrays that start where a value does.
func (s *shape) nestingLevels() int {
	switch {
	case s.kind == kindArray:
		return 1 + s.elem.nestingLevels()
	case s.kind == kindStruct && len(s.fields) > 0:
		return 1 + slices.MaxFunc(s.fields, func(a, b field) int { return cmp.Compare(a.goType.Size(), b.goType.Size()) }).nestingLevels()
	}
	return 0
}

// appendLinks finds the objects that lie in others. It writes their links in the order of the objects, since that of the addresses differs between processes.
func (e *encoder) appendLinks() {
	slices.SortFunc(e.regions, func(a, b region) int {
		if a.start != b.start || a.end != b.end {
			return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end))
		}
		return cmp.Or(b.elem.nestingLevels()-a.elem.nestingLevels(), a.number-b.number)
	})
	var links []link
	var outer region
	for _, r := range e.regions {
		var path []int
		if r.start < outer.end {
			path = pathTo(r, outer.elem, r.start-outer.start)
		}
		if path != nil {
			links = append(links, link{r.number, outer.number, r.spare, path})
			outer.end = max(outer.end, r.end) // Two slices may overlap in part.
		} else if r.end > outer.end {
			outer = r
		}
	}
	slices.SortFunc(links, func(a, b link) int { return a.inner - b.inner })
	for _, l := range links {
		for _, number := range append([]int{l.inner, l.outer, l.spare, len(l.path)}, l.path...) {
			e.number(number)
		}
	}
}

// partsIn returns how many of part a whole is made of, as Go's conversions of pointers and slices see it, or 0.
func partsIn(whole, part reflect.Type) int {
	switch {
	case whole == part || reflect.PointerTo(whole).ConvertibleTo(reflect.PointerTo(part)):
		return 1
	case whole.Kind() == reflect.Array:
		return whole.Len() * partsIn(whole.Elem(), part)
	}
	return 0
}

// pathTo finds r at an offset in an array of elem. It returns nil if that is within something that does not travel as it lies.
func pathTo(r region, elem *shape, offset uintptr) []int {
	path, s := []int{int(offset / elem.goType.Size())}, elem
	offset %= elem.goType.Size()
	for offset != 0 || partsIn(r.elem.goType, s.goType) == 0 {
		if offset+r.end-r.start > s.goType.Size() {
			return nil
		}
		at := slices.IndexFunc(s.fields, func(f field) bool { return offset-f.offset < f.goType.Size() })
		switch {
		case s.kind == kindArray:
			s = s.elem
			path, offset = append(path, int(offset/s.goType.Size())), offset%s.goType.Size()
		case at >= 0:
			path, offset, s = append(path, at), offset-s.fields[at].offset, s.fields[at].shape
		default:
			return nil
		}
	}
	return path
}

// readObject is a pointer, slice or map that has been read.
type readObject struct {
	value reflect.Value
	// elem is nil for a map. Otherwise the object's memory has room for so many elements.
	elem *reader
	room int
}

func (o *readObject) length() int {
	if o.value.Kind() == reflect.Slice {
		return o.value.Len()
	}
	return 1
}

func (o *readObject) moveTo(first unsafe.Pointer, room, spare int) {
	o.room = room
	if o.value.Kind() == reflect.Slice {
		o.value = reflect.SliceAt(o.elem.local.goType, first, o.length()+spare).Slice(0, o.length())
	} else {
		o.value = reflect.NewAt(o.elem.local.goType, first)
	}
}

// readLinks reads the links that follow the value. It also enlarges each outer slice that an inner one reaches beyond.
func (d *decoder) readLinks() (links []link, err error) {
	rooms := map[int]int{}
	for len(d.rest) > 0 {
		l := link{inner: d.number(), outer: d.number(), spare: d.number()}
		for left := d.number(); left > 0 && !d.damaged; left-- {
			l.path = append(l.path, min(d.number(), d.totalBytes))
		}
		if l.path == nil || max(l.inner, l.outer) >= len(d.objects) || d.objects[l.inner].elem == nil || d.objects[l.outer].elem == nil {
			return nil, errDamaged
		}
		length := 1
		if len(l.path) == 1 {
			length = d.objects[l.inner].length() * partsIn(d.objects[l.inner].elem.local.goType, d.objects[l.outer].elem.local.goType)
		}
		links, rooms[l.outer] = append(links, l), max(rooms[l.outer], l.path[0]+length)
	}
	d.unreserved = d.totalBytes
	for number, room := range rooms {
		outer := &d.objects[number]
		if room <= outer.room {
			continue
		}
		if outer.value.Kind() != reflect.Slice || !d.reserve(room, outer.elem.stored.leastBytes) {
			return nil, errDamaged
		}
		outer.moveTo(reflect.MakeSlice(outer.value.Type(), room, room).UnsafePointer(), room, 0)
	}
	return links, nil
}

// applyLink moves an inner object to its place, unless that is in a field that is now left out.
func (d *decoder) applyLink(l link) error {
	inner, outer := &d.objects[l.inner], d.objects[l.outer]
	r, room := outer.elem, outer.room-l.path[0]
	if room <= 0 {
		return errDamaged
	}
	at := r.local.element(outer.value.UnsafePointer(), l.path[0])
	for _, step := range l.path[1:] {
		switch {
		case r.stored.kind == kindArray && step < r.stored.length:
			r, at, room = r.elem, r.elem.local.element(at, step), r.stored.length-step
		case step >= len(r.fields):
			return errDamaged
		case r.fields[step].dropped:
			return nil
		default:
			r, at, room = r.fields[step].reader, unsafe.Add(at, r.fields[step].offset), 1
		}
	}
	each := partsIn(inner.elem.local.goType, r.local.goType)
	if each == 0 {
		return fmt.Errorf("one stored object cannot be both a %v and a %v", r.local, inner.elem.local)
	}
	if inner.length()*each > room {
		return errDamaged
	}
	d.pointsToItself = d.pointsToItself || d.isRoot(outer)
	inner.moveTo(at, inner.length(), min(l.spare, room/each-inner.length()))
	return nil
}
