package project

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func pages() []string {
	return append([]string{"../../README.md"}, harness.Get(filepath.Glob("../../docs/*.md"))...)
}

func TestManualListsTheSettings(t *testing.T) {
	table := "| Name | Type | Default | Meaning |\n|---|---|---|---|\n"
	for _, p := range mpi.Params() {
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", p.Name, p.Type, p.Default, p.Help)
	}
	assert.Contains(t, harness.TextOf("../../docs/settings.md"), table+"\n")
}

// Marks: short, abi.
func TestManualListsTheQuirks(t *testing.T) {
	for _, quirk := range mpi.Library().Quirks {
		fault, _, _ := strings.Cut(quirk.Fault, ": ")
		assert.Contains(t, strings.ToLower(harness.TextOf("../../docs/libraries.md")), strings.ToLower(fault))
		assert.Contains(t, harness.TextOf("../../docs/libraries.md"), quirk.Setting)
	}
}

func TestLinksOfTheManual(t *testing.T) {
	for _, page := range pages() {
		assert.True(t, page == "../../README.md" || strings.Contains(harness.TextOf("../../README.md"), "docs/"+filepath.Base(page)), "the README lists %s", page)
		for _, link := range regexp.MustCompile(`\]\(([^):# ]+)[)#]`).FindAllStringSubmatch(harness.TextOf(page), -1) {
			assert.NoError(t, harness.Second(os.Stat(filepath.Join(filepath.Dir(page), link[1]))), "a link of %s", page)
		}
	}
}
