package tests

import (
	"flag"
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/printer"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/mpiguard/mpiguard"

// layers lists the packages from the top. One imports only those on later lines;
// internal ones also those beside them.
var layers = []string{
	"cmd/mpirun-demo tests tests/bench tests/foreign tests/gompi",
	"mpi/mpitest",
	"mpi",
	"mpi/pool comm/ulfm file/checkpoint",
	"win file",
	"comm",
	"internal/core internal/watchdog internal/event internal/audit internal/peer internal/call internal/hang internal/wire",
	"internal/native",
	"errhandler",
	"f2c internal/abort internal/param",
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(layer string) bool { return slices.Contains(strings.Fields(layer), pkg) })
}

func TestImportOrder(t *testing.T) {
	t.Parallel()
	listing := get(exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/...").Output())
	for line := range strings.Lines(strings.ReplaceAll(string(listing), module+"/", "./")) {
		pkg, imports := strings.Fields(line)[0][2:], strings.Fields(line)[1:]
		layer, isInternal := layerOf(pkg), strings.HasPrefix(pkg, "internal/")
		require.NotEqual(t, -1, layer, "%s has no layer", pkg)
		assert.Equal(t, slices.Contains(imports, "C"), pkg == "internal/native" || strings.HasPrefix(pkg, "tests/"), "cgo in %s", pkg)
		for _, path := range imports {
			if imported, ours := strings.CutPrefix(path, "./"); ours {
				assert.True(t, layerOf(imported) > layer || isInternal && layerOf(imported) == layer, "%s imports %s", pkg, imported)
				assert.False(t, layer == 0 && strings.HasPrefix(imported, "internal/"), "%s imports %s", pkg, imported)
			}
		}
	}
}

func TestBuildWithoutCgo(t *testing.T) {
	t.Parallel()
	build := func(pkg string) result {
		return startCommand(t, command(".", []string{"CGO_ENABLED=0"}, "go", "build", module+pkg)).wait()
	}
	build("/errhandler").exits(0)
	build("/mpi").fails().says(`^(#.*\n)?.*install gcc and set CGO_ENABLED=1`)
}

var update = flag.Bool("update", false, "rewrite api.txt")

var publicPackages = []string{"f2c", "errhandler", "comm", "comm/ulfm", "win", "file", "file/checkpoint", "mpi", "mpi/pool", "mpi/mpitest"}

func documentation(pkg string) (*doc.Package, []*doc.Func, []*doc.Value) {
	fset := token.NewFileSet()
	var files []*ast.File
	for _, path := range get(filepath.Glob("../" + pkg + "/*.go")) {
		files = append(files, get(parser.ParseFile(fset, path, nil, parser.ParseComments)))
	}
	p := get(doc.NewFromFiles(fset, files, pkg))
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
	must(printer.Fprint(&text, token.NewFileSet(), node))
	return strings.Join(strings.Fields(strings.ReplaceAll(text.String(), "// contains filtered or unexported fields", "")), " ")
}

// standardMethods implement interfaces of the standard library.
var standardMethods = []string{"Error", "Unwrap", "Is", "As", "LogValue", "MarshalText", "UnmarshalText", "String"}

func TestPublicAPI(t *testing.T) {
	var lines []string
	for _, pkg := range publicPackages {
		p, funcs, values := documentation(pkg)
		assert.NotEmpty(t, p.Examples, "%s needs an example", pkg)
		for _, named := range p.Types {
			lines = append(lines, fmt.Sprintf("%s: type %s", pkg, oneLine(named.Decl.Specs[0])))
		}
		for _, value := range values {
			for _, name := range value.Names {
				lines = append(lines, fmt.Sprintf("%s: %v %s", pkg, value.Decl.Tok, name))
			}
		}
		for _, f := range funcs {
			if lines = append(lines, pkg+": "+oneLine(f.Decl)); !slices.Contains(standardMethods, f.Name) {
				assert.Regexp(t, `\b(Local|Collective|Not collective)\b[^.]*; [^.]*\bMPI`, strings.Join(strings.Fields(f.Doc), " "), "the comment of %s.%s", pkg, f.Name)
			}
		}
	}
	slices.Sort(lines)
	listing := strings.Join(lines, "\n") + "\n"
	if *update {
		require.NoError(t, os.WriteFile("../api.txt", []byte(listing), 0o666))
	}
	assert.Equal(t, string(get(os.ReadFile("../api.txt"))), listing, `a released name is kept for good; after adding one, run "make api"`)
}
