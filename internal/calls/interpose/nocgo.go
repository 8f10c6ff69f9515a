//go:build !cgo

package interpose

import _ "github.com/mpiguard/mpiguard/internal/calls/native" // It says that cgo is needed.
