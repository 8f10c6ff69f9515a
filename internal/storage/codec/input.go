package codec

import (
	"encoding/binary"
	"errors"
	"math"
)

var errDamaged = errors.New("its encoding is damaged")

func appendText[Text string | []byte](data []byte, text Text) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// input is bytes that are being read. Once a read has gone past their end, it is damaged and gives zeros, so callers can check once at the end.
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
