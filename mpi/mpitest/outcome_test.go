package mpitest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEndsWithInjected(t *testing.T) {
	const (
		failure = `Barrier on "world": injected by "mpitest.Sweep"` + "\n"
		ours    = "mpiguard: rank 0 of 2 (host): "
		exited  = ours + "ended without Finalize, with status 1\n"
		goexit  = ours + "runtime.Goexit ended the function early\n"
	)
	for log, want := range map[string]bool{
		failure + exited: true,
		failure + ours + "warning: leak\n" + exited:           true,
		`msg="injected by \"mpitest.Sweep\""` + "\n" + exited: true,
		"    a_test.go:1: oh\n        " + failure + goexit:    true,
		ours + failure:                          true,
		"panic: " + failure:                     true,
		failure:                                 false,
		failure + "the sum is wrong\n" + exited: false,
		failure + "    a_test.go:2: wrong\n" + goexit:                    false,
		failure + ours + "the sum is wrong\n":                            false,
		failure + "panic: runtime error\n":                               false,
		failure + ours + "ended without Finalize, killed by signal 15\n": false,
	} {
		assert.Equal(t, want, endsWithInjected(log), log)
	}
}
