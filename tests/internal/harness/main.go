package harness

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Main is the TestMain of every subject. It runs a [Program] if this process was started as one, and else the tests.
func Main(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == programFlag {
		programs[os.Args[2]]()
		return
	}
	Must(flag.Set("rapid.seed", "1"))
	Must(flag.Set("rapid.nofailfile", "true"))
	Binaries = filepath.Join(os.TempDir(), fmt.Sprint("mpiguard-tests-", os.Getpid()))
	m.Run()
	Must(os.RemoveAll(Binaries))
}

// Binaries is the folder for what the tests build. Main removes it.
var Binaries string

// Module is the path of this module.
const Module = "github.com/mpiguard/mpiguard"
