// Package harness is what the tests of several subjects share. [OnRanks] runs a function of the test on
// ranks. For a job's status and output, [Define] makes a program, [Launch] runs it, and [Result] checks its end.
//
// Each subject is a folder of tests, whose TestMain calls [Main]. Paths here start from such a folder.
package harness
