package codec

import (
	"encoding/binary"
	"sync"
	"time"
)

// storedTime starts our encoding of a time.Time. Package time's own drops the zone's name and rules, changes some offsets with seconds, and refuses others.
type storedTime struct {
	Seconds, Offset int64
	Nanoseconds     int32
	Zone            zoneKind
}

type zoneKind uint8

const (
	zoneUTC zoneKind = iota
	zoneLocal
	zoneFixed
	zoneNamed
)

func encodeTime(t time.Time) []byte {
	abbreviation, offset := t.Zone()
	stored := storedTime{t.Unix(), int64(offset), int32(t.Nanosecond()), zoneNamed}
	start, end := t.ZoneBounds()
	switch {
	case t.Location() == time.UTC:
		stored.Zone = zoneUTC
	case t.Location() == time.Local:
		stored.Zone = zoneLocal
	case start.IsZero() && end.IsZero():
		stored.Zone = zoneFixed
	}
	data, _ := binary.Append(nil, binary.LittleEndian, stored)
	return append(appendText(data, abbreviation), t.Location().String()...)
}

// decodeTime gives a fixed zone where this host lacks the named one, or has another offset for it.
func decodeTime(data []byte) (time.Time, error) {
	var stored storedTime
	used, err := binary.Decode(data, binary.LittleEndian, &stored)
	in := input{rest: data[used:]}
	abbreviation := string(in.text())
	if err != nil || in.damaged {
		return time.Time{}, errDamaged
	}
	t := time.Unix(stored.Seconds, int64(stored.Nanoseconds))
	switch stored.Zone {
	case zoneUTC:
		t = t.UTC()
	case zoneNamed:
		t = t.In(locationNamed(string(in.rest)))
	}
	_, offset := t.Zone()
	if offset != int(stored.Offset) || stored.Zone == zoneFixed {
		known, _ := locations.LoadOrStore(fixedZone{abbreviation, stored.Offset}, time.FixedZone(abbreviation, int(stored.Offset)))
		t = t.In(known.(*time.Location))
	}
	return t, nil
}

// locations holds one *time.Location for each name and each fixedZone. Go's == compares that pointer, so times that were equal as a map's keys stay equal.
var locations sync.Map

type fixedZone struct {
	abbreviation string
	offset       int64
}

// locationNamed returns UTC for a name that this host does not know.
func locationNamed(name string) *time.Location {
	known, found := locations.Load(name)
	if !found {
		loaded, err := time.LoadLocation(name)
		if err != nil {
			return time.UTC
		}
		known, _ = locations.LoadOrStore(name, loaded)
	}
	return known.(*time.Location)
}
