package param

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

func isOff(text string) bool {
	return slices.Contains([]string{"off", "false", "0", "no", "n", "none", "never", "disabled"}, strings.ToLower(text))
}

func parseSwitch(into *bool, text string) (string, error) {
	*into = slices.Contains([]string{"on", "true", "1", "yes", "y", "enabled"}, strings.ToLower(text))
	switch {
	case *into:
		return "on", nil
	case isOff(text):
		return "off", nil
	}
	return "", errors.New("use on, true, yes or 1, or off, false, no or 0")
}

func parseCheck(s *Settings, text string) (string, error) {
	s.Strict = strings.EqualFold(text, "strict")
	if s.Strict {
		s.Check = true
		return "strict", nil
	}
	plain, err := parseSwitch(&s.Check, text)
	if err != nil {
		return "", fmt.Errorf("%w, or strict", err)
	}
	return plain, nil
}

// parsePeers takes a bare 0 or 1 for a switch, as every other setting does.
func parsePeers(s *Settings, text string) (string, error) {
	if plain, err := parseSwitch(&s.Peers, text); err == nil {
		s.PeerList = nil
		return plain, nil
	}
	list, err := peerlist.Parse(text)
	if err != nil {
		return "", fmt.Errorf("%w; use on, off, or a list of world ranks such as 0-63,128", err)
	}
	s.Peers, s.PeerList = true, list
	return list.String(), nil
}

func parseInteger(into *int64, text string) (_ string, err error) {
	if *into, err = strconv.ParseInt(text, 10, 64); err != nil {
		return "", errors.New("use a whole number")
	}
	return strconv.FormatInt(*into, 10), nil
}

// parseText stores off as "". A folder of such a name is written ./off.
func parseText(into *string, text string) (string, error) {
	*into = text
	if isOff(text) {
		*into = ""
		return "off", nil
	}
	return text, nil
}

func parseHandler(into *string, text string) (string, error) {
	switch strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(text), "mpi_"), "errors_") {
	case "fatal", "are_fatal":
		*into = "fatal"
	case "return":
		*into = "return"
	case "throw", "throw_exceptions":
		*into = "throw"
	default:
		return "", errors.New("use fatal, return or throw")
	}
	return *into, nil
}

// Duration reads one as people type it, in any letter case and with spaces.
func Duration(text string) (time.Duration, error) {
	return time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
}

// parseLimit reads a duration that may be off, which it stores as 0.
func parseLimit(into *time.Duration, text string) (string, error) {
	limit, err := Duration(text)
	switch {
	case isOff(text), err == nil && limit == 0:
		*into = 0
		return "off", nil
	case err != nil, limit < 0:
		return "", errors.New("use a duration with a unit (ms, s, m or h), such as 90s, or off")
	}
	*into = limit
	return limit.String(), nil
}

func parseInterval(into *time.Duration, text string) (string, error) {
	interval, err := Duration(text)
	if err != nil || interval < 100*time.Microsecond || interval > time.Minute {
		return "", errors.New("use a duration with a unit, from 100us to 1m, such as 40ms")
	}
	*into = interval
	return interval.String(), nil
}

// parseSize takes K, M, G and T for powers of 1024, and KB, MB, GB and TB for powers of 1000.
func parseSize(into *int, text string) (string, error) {
	match := regexp.MustCompile(`^(\d+(?:\.\d+)?)(?:([kmgt])(b|i|ib)?|b|bytes)?$`).FindStringSubmatch(strings.NewReplacer(" ", "", "_", "").Replace(strings.ToLower(text)))
	if match == nil {
		return "", errors.New("use a number of bytes, with or without a unit, such as 65536, 64KiB or 1.5GB")
	}
	size, _ := strconv.ParseFloat(match[1], 64)
	base := 1024.0
	if match[2] != "" {
		if match[3] == "b" {
			base = 1000
		}
		size *= math.Pow(base, float64(strings.Index("kmgt", match[2])+1))
	}
	if size < 1 || size > 1<<50 {
		return "", errors.New("use a size from 1 byte to 1024TiB")
	}
	*into = int(size)
	n, units := *into, []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; n%1024 == 0 && len(units) > 1; n /= 1024 {
		units = units[1:]
	}
	return strconv.Itoa(n) + units[0], nil
}

// crashSignals are those that mean a crash; others belong to events or to Go.
var crashSignals = []syscall.Signal{unix.SIGABRT, unix.SIGBUS, unix.SIGFPE, unix.SIGILL, unix.SIGSEGV, unix.SIGSYS, unix.SIGTRAP}

func parseSignals(into *[]syscall.Signal, text string) (string, error) {
	*into = nil
	if text == "" || isOff(text) {
		return "none", nil
	}
	var names []string
	separates := func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }
	for _, word := range strings.FieldsFunc(strings.ToUpper(text), separates) {
		signal := unix.SignalNum("SIG" + strings.TrimPrefix(word, "SIG"))
		if n, err := strconv.Atoi(word); err == nil {
			signal = syscall.Signal(n)
		}
		if !slices.Contains(crashSignals, signal) {
			return "", errors.New("use none, or a list of ABRT, BUS, FPE, ILL, SEGV, SYS and TRAP, by name or number")
		}
		if !slices.Contains(*into, signal) {
			*into = append(*into, signal)
			names = append(names, strings.TrimPrefix(unix.SignalName(signal), "SIG"))
		}
	}
	return strings.Join(names, ","), nil
}
