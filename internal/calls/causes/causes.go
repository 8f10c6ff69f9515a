// Package causes looks through a tree of errors, to decide which rank reports it and whether it is a first cause.
package causes

import (
	"errors"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/process/ending"
)

// IsSecondary tells whether all of err may only follow from a first cause.
func IsSecondary(err error) bool {
	return allCauses(err, func(cause *errhandler.Error) bool { return errors.As(cause, new(*ending.SecondaryError)) })
}

// IsAgreed tells whether all ranks of some group have all of err.
func IsAgreed(err error) bool {
	return allCauses(err, func(cause *errhandler.Error) bool { return cause.Ranks != nil })
}

// allCauses tells whether err consists of failed calls that all pass the test.
func allCauses(err error, test func(*errhandler.Error) bool) bool {
	switch err := err.(type) { //nolint:errorlint // This walks the tree itself.
	case *errhandler.Error:
		return test(err)
	case interface{ Unwrap() error }:
		return allCauses(err.Unwrap(), test)
	case interface{ Unwrap() []error }:
		for _, part := range err.Unwrap() {
			if !allCauses(part, test) {
				return false
			}
		}
		return true
	}
	return false
}
