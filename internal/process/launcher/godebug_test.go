package launcher

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeepPagesEnvironment(t *testing.T) {
	file := t.TempDir() + "/params"
	require.NoError(t, os.WriteFile(file, []byte("# pmdl_ompi_include_envars = A\n orte_launch_agent = contain orted\n"), 0o666))
	const agent, patterns, export = "OMPI_MCA_orte_launch_agent", "PMIX_MCA_pmdl_ompi_include_envars", "SLURM_EXPORT_ENV"
	for _, c := range []struct{ given, value, name, want string }{
		{"GODEBUG", "", "GODEBUG", "madvdontneed=0"},
		{"GODEBUG", "gctrace=1", agent, "env GODEBUG=gctrace=1,madvdontneed=0 orted"},
		{"GODEBUG", "madvdontneed=1", "GODEBUG", "madvdontneed=1"},
		{"GODEBUG", "a=1; b", agent, ""},
		{agent, "contain orted", agent, ""},
		{"OMPI_MCA_mca_base_param_files", file, agent, ""},
		{"OMPI_MCA_mca_base_param_files", file, patterns, "OMPI_*,OPAL_*,GODEBUG"},
		{patterns, "A*", patterns, "A*,GODEBUG"},
		{export, "NONE", export, "GODEBUG"},
		{export, "A,B=1", export, "A,B=1,GODEBUG"},
		{export, "all,B=1", export, ""},
	} {
		got := map[string]string{}
		for _, variable := range KeepPagesEnvironment(func(name string) string { return map[string]string{c.given: c.value}[name] }, "mpirun") {
			name, value, _ := strings.Cut(variable, "=")
			got[name] = value
		}
		assert.Equal(t, c.want, got[c.name], "%+v", c)
	}
}
