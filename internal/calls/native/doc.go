// Package native makes our calls of MPI. It translates handles,
// constants and error codes, and decides nothing.
//
// Buffers cross as *C.char, because cgo inspects every unsafe.Pointer argument
// at run time. The busiest calls return their result through a pointer, because
// for a return value cgo looks up the goroutine's stack twice.
package native
