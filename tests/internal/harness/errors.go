package harness

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
)

// Must panics on an error.
func Must(err error) {
	if err != nil {
		panic(err)
	}
}

// Get returns the value, and panics on an error.
func Get[T any](value T, err error) T {
	Must(err)
	return value
}

// Second keeps only the error of two results.
func Second[T any](_ T, err error) error { return err }

// Third keeps only the error of three results.
func Third[T, U any](_ T, _ U, err error) error { return err }

// FailureOf demands that err is a failure of mpiguard's, and returns it.
func FailureOf(t *testing.T, err error) *errhandler.Error {
	t.Helper()
	var failure *errhandler.Error
	require.ErrorAs(t, err, &failure)
	return failure
}

// ErrDiverged is a class of errors that a user has defined.
var ErrDiverged = errhandler.NewClass("diverged")

// Listen makes a communicator whose handler collects its errors.
func Listen(world *comm.Comm) (*comm.Comm, *[]*errhandler.Error) {
	c, heard := Get(world.Dup()), new([]*errhandler.Error)
	Must(c.SetErrhandler(errhandler.New("listener", func(_ *comm.Comm, failure *errhandler.Error) { *heard = append(*heard, failure) })))
	return c, heard
}
