package native

import (
	flags "flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flags.Bool("update", false, "rewrite the manual's table of quirks")

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func rowOfManual(q Quirk) string {
	fault, short, _ := strings.Cut(q.Fault, ": ")
	fault = capitalized(fault)
	if q.corrupts {
		fault = "**" + fault + "**"
	}
	cure := q.manual
	switch {
	case q.mustMatch:
		cure = fmt.Sprintf("`%s=%s`, which must be equal on all ranks. %s", q.Variable, q.Value, cure)
	case q.Variable != "":
		cure = fmt.Sprintf("`%s=%s`. %s", q.Variable, q.Value, cure)
	case cure == "":
		cure = capitalized(short) + "."
	}
	return fmt.Sprintf("| %s | %s | %s |\n", q.libraries, fault, strings.TrimSpace(cure))
}

func TestManualHasTheTableOfQuirks(t *testing.T) {
	const path, header = "../../../docs/libraries.md", "| Library | Fault | Cure |\n|---|---|---|\n"
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	before, rest, found := strings.Cut(string(text), header)
	require.True(t, found, "the manual should have the table's header")
	printed, after, _ := strings.Cut(rest, "\n\n")
	var rows strings.Builder
	for _, q := range quirks {
		rows.WriteString(rowOfManual(q))
	}
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(before+header+rows.String()+"\n"+after), 0o666))
		return
	}
	assert.Equal(t, rows.String(), printed+"\n", "run this test with -update")
}
