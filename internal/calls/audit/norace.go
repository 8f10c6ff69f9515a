//go:build !race

package audit

// Loan acts only under the race detector.
type Loan struct{}

// Begin starts the loan.
func (*Loan) Begin(Use) {}

// End ends the loan, if there is one.
func (*Loan) End() {}

// Lending tells whether a Loan does anything.
const Lending = false
