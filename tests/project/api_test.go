package project

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/doc"
	"go/importer"
	"go/parser"
	"go/printer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// layers lists the packages from the top. One imports only those on later lines.
var layers = []string{
	"tests/internal/harness",
	"examples/dynamics examples/gradients examples/multigrid examples/sort examples/sweep cmd/mpirun-demo tests/bench tests/campaign tests/foreign tests/gompi",
	"mpi/mpitest cmd/mpiguard",
	"mpi mpi/grid",
	"mpi/tasks",
	"mpi/pool comm/ulfm file/checkpoint",
	"win file",
	"comm",
	"internal/diagnosis/watchdog internal/calls/leak internal/diagnosis/recorder",
	"internal/calls/core",
	"internal/calls/audit internal/process/event internal/storage/item internal/calls/inject internal/calls/boxes",
	"internal/calls/group internal/calls/call internal/process/peer",
	"internal/calls/interpose internal/storage/export",
	"internal/storage/checkpointfile",
	"internal/calls/native internal/process/wire internal/storage/codec internal/storage/block internal/calls/causes",
	"errhandler",
	"internal/process/ending internal/diagnosis/flight",
	"internal/diagnosis/reportfile",
	"f2c internal/diagnosis/report internal/process/param internal/diagnosis/hang internal/calls/pin internal/diagnosis/caller internal/diagnosis/straggler internal/calls/exact",
	"internal/process/whoami",
	"internal/process/launcher",
	"internal/process/deadline internal/process/exit internal/process/peerlist internal/calls/release internal/diagnosis/traceback internal/calls/hashing internal/calls/ulfmscope",
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(layer string) bool { return slices.Contains(strings.Fields(layer), pkg) })
}

func TestImportOrder(t *testing.T) {
	t.Parallel()
	listing := harness.Get(exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, harness.Module+"/...").Output())
	for line := range strings.Lines(strings.ReplaceAll(string(listing), harness.Module+"/", "./")) {
		pkg, imports := strings.Fields(line)[0][2:], strings.Fields(line)[1:]
		if strings.HasPrefix(pkg, "tests") && len(imports) == 0 {
			continue // It has only tests.
		}
		layer := layerOf(pkg)
		require.NotEqual(t, -1, layer, "%s has no layer", pkg)
		assert.Equal(t, slices.Contains(imports, "C"), slices.Contains([]string{"internal/calls/native", "internal/calls/interpose", "internal/process/launcher"}, pkg) || strings.HasPrefix(pkg, "tests/") && pkg != "tests/internal/harness", "cgo in %s", pkg)
		for _, path := range imports {
			if imported, ours := strings.CutPrefix(path, "./"); ours {
				assert.Greater(t, layerOf(imported), layer, "%s imports %s", pkg, imported)
				assert.False(t, layer <= layerOf("cmd/mpirun-demo") && strings.HasPrefix(imported, "internal/"), "%s imports %s", pkg, imported)
			}
		}
	}
}

// Marks: long, build.
func TestBuildWithoutCgo(t *testing.T) {
	t.Parallel()
	build := func(pkg string) harness.Result {
		return harness.StartCommand(t, harness.Command(".", []string{"CGO_ENABLED=0"}, "go", "build", harness.Module+pkg)).Wait()
	}
	build("/errhandler").Exits(0)
	harness.Execute(t, ".", []string{"CGO_ENABLED=0", "GOOS=darwin"}, "go", "build", "-o", os.DevNull, harness.Module+"/cmd/mpiguard")
	build("/mpi").Fails().Says(`^(#.*\n)?.*install gcc and set CGO_ENABLED=1`)
}

var update = flag.Bool("update", false, "rewrite api.txt")

var publicPackages = []string{"f2c", "errhandler", "comm", "comm/ulfm", "win", "file", "file/checkpoint", "mpi", "mpi/grid", "mpi/pool", "mpi/tasks", "mpi/mpitest"}

func documentation(pkg string) (*doc.Package, []*doc.Func, []*doc.Value) {
	fset := token.NewFileSet()
	var files []*ast.File
	for _, path := range harness.Get(filepath.Glob("../../" + pkg + "/*.go")) {
		files = append(files, harness.Get(parser.ParseFile(fset, path, nil, parser.ParseComments)))
	}
	p := harness.Get(doc.NewFromFiles(fset, files, pkg))
	funcs, values := p.Funcs, slices.Concat(p.Consts, p.Vars)
	for _, named := range p.Types {
		funcs, values = slices.Concat(funcs, named.Funcs, named.Methods), slices.Concat(values, named.Consts, named.Vars)
	}
	return p, funcs, values
}

func oneLine(node ast.Node) string {
	ast.Inspect(node, func(inner ast.Node) bool {
		if field, ok := inner.(*ast.Field); ok {
			field.Doc, field.Comment = nil, nil
		}
		return true
	})
	var text strings.Builder
	harness.Must(printer.Fprint(&text, token.NewFileSet(), node))
	return strings.Join(strings.Fields(strings.ReplaceAll(text.String(), "// contains filtered or unexported fields", "")), " ")
}

// standardMethods implement interfaces of the standard library.
var standardMethods = []string{"Error", "Unwrap", "Is", "As", "LogValue", "MarshalText", "UnmarshalText", "String"}

// typesOf checks the public packages as the compiler does, which gives constants their values.
func typesOf() map[string]*types.Package {
	exports := map[string]string{}
	for line := range strings.Lines(string(harness.Get(exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", harness.Module+"/mpi/mpitest", harness.Module+"/...").Output()))) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = export
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	packages := map[string]*types.Package{}
	for _, pkg := range publicPackages {
		packages[pkg] = harness.Get(compiled.Import(harness.Module + "/" + pkg))
	}
	return packages
}

func listAPI(t *testing.T) []string {
	var lines []string
	for pkg, checked := range typesOf() {
		p, funcs, values := documentation(pkg)
		assert.NotEmpty(t, p.Examples, "%s needs an example", pkg)
		for _, named := range p.Types {
			lines = append(lines, fmt.Sprintf("%s: type %s", pkg, oneLine(named.Decl.Specs[0])))
			if types.Comparable(checked.Scope().Lookup(named.Name).Type()) {
				lines = append(lines, fmt.Sprintf("%s: comparable %s", pkg, named.Name))
			}
		}
		for _, value := range values {
			for _, name := range value.Names {
				line := fmt.Sprintf("%s: %v %s", pkg, value.Decl.Tok, name)
				if constant, is := checked.Scope().Lookup(name).(*types.Const); is {
					line += " = " + constant.Val().ExactString()
				}
				lines = append(lines, line)
			}
		}
		for _, f := range funcs {
			lines = append(lines, pkg+": "+oneLine(f.Decl))
			if !slices.Contains(standardMethods, f.Name) {
				assert.Regexp(t, `\b(Local|Collective|Not collective)\b[^.]*; [^.]*\bMPI`, strings.Join(strings.Fields(f.Doc), " "), "the comment of %s.%s", pkg, f.Name)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// released is api.txt as of the last release. "make api" never touches it.
const released = "../testdata/released/api.txt"

// keptLines returns the released lines, but for those that an upgrade step quotes.
func keptLines() []string {
	steps := harness.TextOf("../../CHANGELOG.md")
	lines := strings.Split(strings.TrimSpace(harness.TextOf(released)), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(steps, "`"+line+"`") })
}

// Marks: build.
func TestPublicAPI(t *testing.T) {
	t.Parallel()
	lines := listAPI(t)
	for _, line := range keptLines() {
		require.True(t, slices.Contains(lines, line), "this is released, so keep it, or quote it in an upgrade step in CHANGELOG.md: `%s`", line)
	}
	listing := strings.Join(lines, "\n") + "\n"
	if *update {
		require.NoError(t, os.WriteFile("../../api.txt", []byte(listing), 0o666))
	}
	assert.Equal(t, harness.TextOf("../../api.txt"), listing, `after adding a name, run "make api"`)
}

// The frozen program gives every released name its type, which also catches what the list cannot show.
//
// Marks: build.
func TestReleasedProgram(t *testing.T) {
	t.Parallel()
	source := harness.TextOf("../testdata/released/main.go")
	for _, name := range regexp.MustCompile(`(?m)^\S+ (?:const|var|type|func(?: \(.*?\))?) (\w+)`).FindAllStringSubmatch(strings.Join(keptLines(), "\n"), -1) {
		assert.Regexp(t, `\.`+name[1]+`\b`, source)
	}
	binary := t.TempDir() + "/released"
	harness.Execute(t, ".", nil, "go", "build", "-o", binary, "../testdata/released")
	harness.Launch(t, 2, harness.Program{binary}).Succeeds().Times(2, "the sum is 1")
}

// valueOne is a message of SendValue in version 1 of the encoding, which every release must decode.
type storedValue struct {
	Title   string
	Weights map[string]float64
	Rows    [][]int32
	When    time.Time
	Next    *storedValue
}

// Marks: race.
func TestReleasedValue(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		want := storedValue{"größe", map[string]float64{"a": 0.5}, [][]int32{{1, -2}, {3}}, time.Unix(9, 0).UTC(), &storedValue{Title: "next"}}
		for _, path := range []string{"../testdata/version1.value", "../testdata/version2.value"} {
			send := harness.Get(comm.Isend(world, harness.Get(os.ReadFile(path)), 0, 0))
			got, _, err := comm.RecvValue[storedValue](context.Background(), world, 0, 0)
			require.NoError(t, err)
			assert.Equal(t, want, got)
			assert.NoError(t, harness.Second(send.Wait(context.Background())))
		}
	})
}

// jsonFields lists each field of a JSON value by its path and type, as in ".lines[].doing string".
func jsonFields(path string, value any) []string {
	fields := []string{fmt.Sprintf("%s %T", path, value)}
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			fields = append(fields, jsonFields(path+"."+key, inner)...)
		}
	case []any:
		for _, inner := range value {
			fields = append(fields, jsonFields(path+"[]", inner)...)
		}
	}
	return fields
}

// Users' scripts read the JSON reports, so the same failure must still give every released field.
//
// Marks: logic.
func TestReleasedReports(t *testing.T) {
	t.Parallel()
	dir := harness.ReportFolder(t)
	compare := func(kind, written string) {
		var before, now any
		require.NoError(t, json.Unmarshal([]byte(harness.TextOf("../testdata/version1."+kind+".json")), &before))
		require.NoError(t, json.Unmarshal([]byte(written), &now))
		assert.Subset(t, jsonFields("", now), jsonFields("", before), "the fields of the %s report", kind)
	}
	harness.Launch(t, 2, harness.Demo(t, "fail", "crash"), "MPIGUARD_REPORT_DIR="+dir).Fails()
	harness.Launch(t, 2, harness.Demo(t, "fail", "deadlock"), "MPIGUARD_REPORT_DIR="+dir).Exits(3)
	for _, kind := range []string{"abort", "crash", "hang"} {
		paths := harness.Get(filepath.Glob(dir + "/" + kind + "-*.json"))
		require.NotEmpty(t, paths, kind)
		compare(kind, harness.TextOf(paths[len(paths)-1]))
	}
	compare("summary", harness.Tool(t, "report", "-json", dir).Exits(0).Text)
}
