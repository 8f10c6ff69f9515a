package caller

// HashDeep returns a number that stands for the addresses which ReadDeep would store, at half the cost. Its upper bits are the best mixed.
func HashDeep(seed uint64) uint64
