package launcher

import (
	"os"
	"slices"
	"strings"
)

// HideStepFromGuest makes a guest's MPI library start by itself. If it joined the
// step's PMI server, Slurm would kill the whole step when this process fails.
func HideStepFromGuest() (restore func()) {
	var hidden []string
	if Current().Guest {
		hidden = slices.DeleteFunc(os.Environ(), func(variable string) bool {
			return !strings.HasPrefix(variable, "PMI_") && !strings.HasPrefix(variable, "PMIX_") && !strings.HasPrefix(variable, "SLURM_")
		})
	}
	for _, variable := range hidden {
		name, _, _ := strings.Cut(variable, "=")
		_ = os.Unsetenv(name)
	}
	return func() {
		for _, variable := range hidden {
			name, value, _ := strings.Cut(variable, "=")
			_ = os.Setenv(name, value)
		}
	}
}
