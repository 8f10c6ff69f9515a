//go:build !mpicc && !mpiabi

package native

// The mpicc build tag drops this file, for when CC is a wrapper that links its own library.

// #cgo LDFLAGS: -lmpi
import "C"
