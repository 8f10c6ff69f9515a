//go:build !amd64 || race

package recorder

const hasTicks = false

func ticks() uint64 { return 0 }
