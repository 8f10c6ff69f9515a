package comm

import "github.com/mpiguard/mpiguard/internal/calls/native"

// Op is a way to combine elements. One that MPI does not define for the element
// type is [errhandler.ErrOp].
type Op int

// The predefined operations.
const (
	Sum        Op = Op(native.Sum)        // on numbers
	Prod       Op = Op(native.Prod)       // on numbers
	Min        Op = Op(native.Min)        // on integers and floats; as with Go's min, any NaN gives NaN
	Max        Op = Op(native.Max)        // likewise
	LogicalAnd Op = Op(native.LogicalAnd) // on integers and bool
	LogicalOr  Op = Op(native.LogicalOr)  // on integers and bool
	LogicalXor Op = Op(native.LogicalXor) // on integers and bool
	BitAnd     Op = Op(native.BitAnd)     // on integers
	BitOr      Op = Op(native.BitOr)      // on integers
	BitXor     Op = Op(native.BitXor)     // on integers
	Replace    Op = Op(native.Replace)    // for windows only: store the operand
	NoOp       Op = Op(native.NoOp)       // for win.FetchAndOp only: just read
)

// String returns the constant's name. Local.
func (o Op) String() string { return native.Op(o).String() }
