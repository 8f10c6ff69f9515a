package hang

import "hash/maphash"

// index numbers distinct keys in the order of their arrival. It holds only their hashes, since the keys are large and
// its user has them anyway. That makes a table of a million several times faster than a map of the keys.
type index[K comparable] struct {
	seed    maphash.Seed
	numbers map[uint64]int32
	keyOf   func(number int) K
}

func newIndex[K comparable](room int, keyOf func(number int) K) index[K] {
	return index[K]{maphash.MakeSeed(), make(map[uint64]int32, room), keyOf}
}

// number returns the key's number, and gives a new key the next one. For a new key, keyOf must give the key for that number from now on.
func (x index[K]) number(key K) (number int, known bool) {
	for hash := maphash.Comparable(x.seed, key); ; hash++ {
		taken, isTaken := x.numbers[hash]
		if !isTaken {
			number = len(x.numbers)
			x.numbers[hash] = int32(number)
			return number, false
		}
		if x.keyOf(int(taken)) == key {
			return int(taken), true
		}
	}
}
