package comm

import "github.com/mpiguard/mpiguard/internal/calls/native"

// Op is a way to combine elements. One that MPI does not define for the element
// type is [errhandler.ErrOp].
type Op int

// The predefined operations.
const (
	Sum        Op = iota + 1 // on numbers
	Prod                     // on numbers
	Min                      // on integers and floats; as with Go's min, any NaN gives NaN
	Max                      // likewise
	LogicalAnd               // on integers and bool
	LogicalOr                // on integers and bool
	LogicalXor               // on integers and bool
	BitAnd                   // on integers
	BitOr                    // on integers
	BitXor                   // on integers
	Replace                  // for windows only: store the operand
	NoOp                     // for win.FetchAndOp only: just read
)

// String returns the constant's name. Local.
func (o Op) String() string { return native.Op(o).String() }
