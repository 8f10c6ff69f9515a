package checkpointfile

import (
	"hash/crc32"
	"sync"
)

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

// Sum adds data to a CRC-32C checksum, which starts at zero.
func Sum(checksum uint32, data []byte) uint32 { return crc32.Update(checksum, castagnoli(), data) }

// Contribution turns the checksum of a part into its share of the whole's, given
// the bytes that follow the part. The parts' shares add up under exclusive or,
// so the whole's checksum does not depend on how the ranks divide it.
func Contribution(checksum uint32, following int64) uint32 {
	const xToThe8 = 1 << (31 - 8) // One byte's shift, in CRC's reversed bit order.
	for power := uint32(xToThe8); following > 0; following, power = following>>1, multiply(power, power) {
		if following&1 != 0 {
			checksum = multiply(checksum, power)
		}
	}
	return checksum
}

// multiply multiplies two polynomials modulo CRC-32C's.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.Castagnoli*(b&1)
	}
	return product
}
