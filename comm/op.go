package comm

import "github.com/mpiguard/mpiguard/internal/native"

// Op is a way to combine elements. One that MPI does not define for the element
// type is [errhandler.ErrOp].
type Op int

// The predefined operations.
const (
	Sum        = Op(native.Sum)        // on numbers
	Prod       = Op(native.Prod)       // on numbers
	Min        = Op(native.Min)        // on integers and floats
	Max        = Op(native.Max)        // on integers and floats
	LogicalAnd = Op(native.LogicalAnd) // on integers and bool
	LogicalOr  = Op(native.LogicalOr)  // on integers and bool
	LogicalXor = Op(native.LogicalXor) // on integers and bool
	BitAnd     = Op(native.BitAnd)     // on integers
	BitOr      = Op(native.BitOr)      // on integers
	BitXor     = Op(native.BitXor)     // on integers
	Replace    = Op(native.Replace)    // for windows only: store the operand
	NoOp       = Op(native.NoOp)       // for win.FetchAndOp only: just read
)

// String returns the constant's name. Local.
func (o Op) String() string { return native.Op(o).String() }
