package event

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/reportfile"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// WatchCrashes reports the given fatal signals, and panics that nobody recovers.
// If the library itself ends the job, the report has the text of calls, which lists the calls in progress.
func WatchCrashes(signals []syscall.Signal, calls func() string) (stop func(), err error) {
	if len(signals) == 0 {
		return func() {}, nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// At this level Go prints every goroutine and then raises ABRT, which we catch.
	debug.SetTraceback("crash")
	memory, err := unix.MemfdCreate("mpiguard-crash", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	goOutput := os.NewFile(uintptr(memory), "")
	_ = debug.SetCrashOutput(goOutput, debug.CrashOptions{}) // It fails only without a free descriptor.
	native.CatchCrashes(signals, writer.Fd(), goOutput.Fd(), report.Prefix())
	done := make(chan struct{})
	go func() {
		defer close(done)
		sig, frames, err := native.ReadCrash(reader)
		if err == nil && sig != 0 {
			reportCrash(sig, frames)
		} else if err == nil {
			ending.Warn(report.Format("the MPI library is ending the job, for the reason that it gives above", nil) + calls())
			native.RunEarlierHandler()
		}
	}()
	return func() {
		native.ReleaseCrashes()
		debug.SetTraceback("single") // GOTRACEBACK still sets the floor.
		_ = writer.Close()
		<-done
		_, _ = reader.Close(), goOutput.Close()
	}, nil
}

func reportCrash(sig syscall.Signal, frames []native.CFrame) {
	headline := report.Format("fatal signal "+unix.SignalName(sig), nil)
	var text strings.Builder
	text.WriteString(headline)
	symbols := map[string][]elf.Symbol{}
	for _, frame := range frames {
		fmt.Fprintf(&text, "    C: %s  %s+%#x\n", functionOf(frame, symbols), filepath.Base(frame.File), frame.Offset)
	}
	fmt.Fprintf(&text, "\n%s\n", traceback.Goroutines())
	fmt.Fprint(os.Stderr, text.String())
	reportfile.Save("crash", map[string]string{"text": text.String(), "time": report.Now(), "host": report.Host()})
	native.RunEarlierHandler()
	Crash(exit.ByCrash.WithSignal(sig), "", fmt.Sprintf("%s on rank %d", unix.SignalName(sig), whoami.Rank()))
}

// Crash prints text. It aborts the job, or inside a recovery ends this rank alone.
func Crash(cause exit.Cause, text, actor string) {
	if current.Load().recovering() {
		ending.Die(cause, text, actor, launcher.Die)
	}
	ending.Abort(cause, text, actor)
}

// functionOf reads the file's own symbols, since the loader knows only exported ones.
func functionOf(frame native.CFrame, cache map[string][]elf.Symbol) string {
	if frame.Symbol != "" {
		return frame.Symbol
	}
	path := frame.File
	if path == os.Args[0] {
		path = "/proc/self/exe"
	}
	file, err := elf.Open(path)
	if err != nil {
		return "?"
	}
	defer func() { _ = file.Close() }()
	if _, read := cache[path]; !read {
		cache[path], _ = file.Symbols()
	}
	address := uint64(frame.Offset)
	if file.Type == elf.ET_EXEC {
		address = uint64(frame.PC)
	}
	for _, symbol := range cache[path] {
		if elf.ST_TYPE(symbol.Info) == elf.STT_FUNC && symbol.Value <= address && address <= symbol.Value+symbol.Size {
			return symbol.Name
		}
	}
	return "?"
}
