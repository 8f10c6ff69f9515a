package harness

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Result is how a job ended.
type Result struct {
	T      *testing.T
	Status int
	Text   string
}

// Exits demands this status.
func (r Result) Exits(status int) Result {
	r.T.Helper()
	assert.Equal(r.T, status, r.Status, "the exit status")
	return r
}

// Fails demands any status but 0.
func (r Result) Fails() Result {
	r.T.Helper()
	assert.NotZero(r.T, r.Status, "the exit status")
	return r
}

// Succeeds demands status 0, and silence from mpiguard.
func (r Result) Succeeds() Result {
	r.T.Helper()
	return r.Exits(0).Times(0, `(?m)^mpiguard:`)
}

// Recovers allows the lines that tell of a death and of the recovery, and no others.
func (r Result) Recovers() Result {
	r.T.Helper()
	told := regexp.MustCompile(`(?m)^mpiguard: .*(ended without Finalize|ulfm.Run has recovered)`).FindAllString(r.Text, -1)
	return r.Exits(0).Times(len(told), `(?m)^mpiguard:`)
}

// Says demands a match of each pattern in the output.
func (r Result) Says(patterns ...string) Result {
	r.T.Helper()
	for _, pattern := range patterns {
		assert.True(r.T, regexp.MustCompile(pattern).MatchString(r.Text), "the output should match %q", pattern)
	}
	return r
}

// Times demands exactly n matches of the pattern in the output.
func (r Result) Times(n int, pattern string) Result {
	r.T.Helper()
	assert.Len(r.T, regexp.MustCompile(pattern).FindAllString(r.Text, -1), n, "the matches of %q", pattern)
	return r
}
