//go:build mpiabi

package native

// The mpiabi build tag selects the MPI 5 standard's binary interface.

// #cgo CFLAGS: -DMPI_ABI
// #cgo LDFLAGS: -lmpi_abi
import "C"
