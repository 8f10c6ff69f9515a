// Package native makes our calls of MPI, and translates handles, constants and error codes. It also cures the faults of
// each library, which quirks_table.go lists, and shares the signal handlers between Go and C, in signals.c and crash.c.
//
// A name that is MPI's own, such as Send or Dup, makes that call and checks no argument. Its callers do the checks.
//
// Buffers cross as *C.char, because cgo inspects every unsafe.Pointer argument
// at run time. The busiest calls return their result through a pointer, because
// for a return value cgo looks up the goroutine's stack twice.
package native
