package exit

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoCauseReadsAsSuccess(t *testing.T) {
	for given, want := range map[int]int{-1: 1, 0: 1, 3: 3, 255: 255, 256: 1, 259: 1} {
		cause := ByError.WithStatus(given)
		assert.Equal(t, want, cause.Status())
		assert.Equal(t, ByError, cause.Reason(), "a status that the program chooses does not change the reason")
	}
}

func TestStatusesOfSignals(t *testing.T) {
	assert.Equal(t, 143, BySignal.WithSignal(syscall.SIGTERM).Status())
	for status, want := range map[int]syscall.Signal{9: 0, 128: 0, 137: syscall.SIGKILL, 255: 0} {
		assert.Equal(t, want, SignalOf(status))
	}
}
