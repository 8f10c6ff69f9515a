package native

// #include "shim.h"
import "C"

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"
)

// This file reads Open MPI's parameters: from the environment, from its files, and from the running library.

const mcaPrefix = "OMPI_MCA_"

// parameter returns where the running Open MPI keeps a variable's value, or nil.
func parameter(variable string) unsafe.Pointer {
	name, isParameter := strings.CutPrefix(variable, mcaPrefix)
	if !isParameter || !Initialized() || Finalized() {
		return nil
	}
	return C.mpiguard_open_mpi_parameter(cString(name))
}

// isUnused tells whether the running Open MPI is known to have dropped the component that reads a variable.
func isUnused(variable string) bool {
	return parameter(mcaPrefix+"pml") != nil && parameter(variable) == nil
}

// configured returns a variable's value, which for Open MPI may come from a file.
func configured(variable string) string {
	value := strings.TrimSpace(os.Getenv(variable))
	name, isParameter := strings.CutPrefix(variable, mcaPrefix)
	if value != "" || !isParameter {
		return value
	}
	if ULFM() {
		value = ulfmProfile()[name]
		if value != "" {
			return value
		}
	}
	return parameterFiles()[name]
}

const ftParameter = "mpi_ft_enable"

func isTrue(value string) bool {
	n, err := strconv.Atoi(value)
	return err == nil && n != 0 || slices.Contains([]string{"true", "t", "enabled", "yes", "y"}, strings.ToLower(value))
}

// installedFile finds a file of Open MPI's in the folder that the variable names, in a folder under its prefix, or where Debian has it.
// It returns the first path that exists, or none.
func installedFile(variable, folder, debianFolder, name string) []string {
	var paths []string
	given := os.Getenv(variable)
	if given != "" {
		paths = append(paths, filepath.Join(given, name))
	}
	for _, prefix := range []string{os.Getenv("OPAL_PREFIX"), filepath.Join(filepath.Dir(Linked().Path), "..")} {
		if prefix != "" {
			paths = append(paths, filepath.Join(prefix, folder, name))
		}
	}
	paths = append(paths, filepath.Join(debianFolder, name))
	i := slices.IndexFunc(paths, func(path string) bool { _, err := os.Stat(path); return err == nil })
	if i >= 0 {
		return paths[i : i+1]
	}
	return nil
}

// parameterFiles has the values from the files. Asking through MPI_T would load every component, and fix the values before the cures are in.
var parameterFiles = sync.OnceValue(readParameterFiles)

func readParameterFiles() map[string]string {
	if Linked().Vendor != OpenMPI {
		return nil
	}
	list := os.Getenv(mcaPrefix + "mca_base_param_files")
	if list != "" {
		return readParameters(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ':' }))
	}
	users := filepath.Join(os.Getenv("HOME"), ".openmpi/mca-params.conf")
	return readParameters(append([]string{users}, installedFile("OPAL_SYSCONFDIR", "etc", "/etc/openmpi", "openmpi-mca-params.conf")...))
}

// ulfmProfile has the values that the launcher's flag --with-ft ulfm brings in.
var ulfmProfile = sync.OnceValue(func() map[string]string {
	return readParameters(installedFile("OPAL_PKGDATADIR", "share/openmpi", "/usr/share/openmpi", "amca-param-sets/ft-mpi"))
})

// readParameters lets an earlier file win, and within a file a later line, as Open MPI does.
func readParameters(paths []string) map[string]string {
	values := map[string]string{}
	for _, path := range slices.Backward(paths) {
		text, _ := os.ReadFile(path)
		for line := range strings.Lines(string(text)) {
			line, _, _ = strings.Cut(line, "#")
			name, value, found := strings.Cut(line, "=")
			if found {
				values[strings.TrimSpace(name)] = strings.Trim(value, " \t\r\n\"")
			}
		}
	}
	return values
}
