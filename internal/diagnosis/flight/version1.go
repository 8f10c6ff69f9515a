package flight

import (
	"strings"

	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// reasonInVersion1 works the reason out from the status and the report's first words, which are all that version 1 has stored.
func (h *Header) reasonInVersion1() exit.Reason {
	status, text := int(h.Status), beforeZero(h.Report[:])
	switch {
	case h.State == Running || h.State == Finished:
		return 0
	case status == exit.Hang.Status() && (h.State == Joining || strings.Contains(text, "hang_timeout")):
		return exit.ByHang
	case exit.SignalOf(status) != 0 && h.State == Joining:
		return exit.BySignal
	case exit.SignalOf(status) != 0 && strings.HasPrefix(text, "SIG"):
		return exit.ByCrash
	}
	return exit.ByError
}
