package traceback

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStandardFrames(t *testing.T) {
	plain := build{goSources: "/usr/lib/go/src/"}
	trimmed := build{mainPackage: "solver", modules: []string{"solver", "mesh", "example.org/lib"}}
	namedLikeGos := build{mainPackage: "sort", modules: []string{"sort"}}
	for _, c := range []struct {
		build          build
		function, file string
		standard       bool
	}{
		{plain, "os.(*File).Read", "/usr/lib/go/src/os/file.go", true},
		{plain, "solver/halo.Await", "/home/ann/solver/halo/halo.go", false},
		{trimmed, "os.(*File).Read", "os/file.go", true},
		{trimmed, "panic", "runtime/panic.go", true},
		{trimmed, "main.main.OnceFunc.func2", "sync/oncefunc.go", true},
		{trimmed, "vendor/golang.org/x/net/idna.ToASCII", "vendor/golang.org/x/net/idna/idna.go", true},
		{trimmed, "main.main", "solver/main.go", false},
		{trimmed, "main.main", "./main.go", false},
		{trimmed, "main._Cfunc_solve", "_cgo_gotypes.go", false},
		{trimmed, "main.parse", "/generated/parser.y", false},
		{trimmed, "solver/halo.Await", "solver/halo/halo.go", false},
		{trimmed, "mesh.Refine", "mesh@v0.0.0/mesh.go", false},
		{trimmed, "example.org/lib.Solve", "example.org/lib@v1.2.0/lib.go", false},
		{namedLikeGos, "sort.Slice", "sort/slice.go", true},
		{namedLikeGos, "main.main", "sort/main.go", false},
	} {
		assert.Equal(t, c.standard, c.build.isStandard(c.function, c.file), c.file)
	}
}

func TestThisBuildKnowsItsFrames(t *testing.T) {
	standard := map[string]bool{}
	frames := runtime.CallersFrames(Stack())
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		standard[frame.Function] = IsStandard(frame.Function, frame.File)
	}
	assert.Equal(t, map[string]bool{module + "internal/diagnosis/traceback.TestThisBuildKnowsItsFrames": false, "testing.tRunner": true, "runtime.goexit": true}, standard)
}

func TestFunctionsOfTheProgram(t *testing.T) {
	for function, own := range map[string]bool{"main.step": true, "git.Step": true, "git/halo.Await": true, "github.com/ann/lib.Solve": false} {
		assert.Equal(t, own, build{mainModule: "git"}.isProgram(function), function)
	}
}
