//go:build !cgo

package interpose

import _ "github.com/mpiguard/mpiguard/internal/native" // It says that cgo is needed.
