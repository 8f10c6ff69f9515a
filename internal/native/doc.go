// Package native is the only product code that calls C. It translates handles,
// constants and error codes, and decides nothing.
//
// Buffers cross as *C.char, because cgo inspects every unsafe.Pointer argument
// at run time.
package native
