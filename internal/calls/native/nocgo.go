//go:build !cgo

package native

// This fails to compile on purpose, so that the build's first error gives the cure.
const _ int = "mpiguard needs cgo: install gcc and set CGO_ENABLED=1"
