package harness

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

// Place returns a pattern for the Go line that ends in the comment "// at: mark".
// It looks in the caller's file, and then among this package's programs.
func Place(mark string) string {
	_, callers, _, _ := runtime.Caller(1)
	_, own, _, _ := runtime.Caller(0)
	shared := Get(filepath.Glob(filepath.Dir(own) + "/*.go"))
	for _, path := range append([]string{callers}, shared...) {
		before, _, found := strings.Cut(TextOf(path), "// at: "+mark+"\n")
		if found {
			return fmt.Sprintf(`%s:%d\b`, filepath.Base(path), strings.Count(before, "\n")+1)
		}
	}
	panic("no line is marked " + mark)
}
