package event

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/native"
)

// WatchCrashes reports the given fatal signals, and panics that nobody recovers.
func WatchCrashes(signals []syscall.Signal) (stop func(), err error) {
	if len(signals) == 0 {
		return func() {}, nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// At this level Go prints every goroutine and then raises ABRT, which we catch.
	debug.SetTraceback("crash")
	native.CatchCrashes(signals, writer.Fd(), abort.Prefix())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if sig, frames, err := native.ReadCrash(reader); err == nil {
			reportCrash(sig, frames)
		}
	}()
	return func() {
		native.ReleaseCrashes()
		debug.SetTraceback("single") // GOTRACEBACK still sets the floor.
		_ = writer.Close()
		<-done
		_ = reader.Close()
	}, nil
}

func reportCrash(sig syscall.Signal, frames []native.CFrame) {
	headline := abort.Report("fatal signal "+unix.SignalName(sig), nil)
	var report strings.Builder
	report.WriteString(headline)
	symbols := map[string][]elf.Symbol{}
	for _, frame := range frames {
		fmt.Fprintf(&report, "    C: %s  %s+%#x\n", functionOf(frame, symbols), filepath.Base(frame.File), frame.Offset)
	}
	fmt.Fprintf(&report, "\n%s\n", Goroutines())
	fmt.Fprint(os.Stderr, report.String())
	abort.Save("crash", map[string]string{"text": report.String()})
	native.RunEarlierHandler()
	if Sheltered() {
		abort.Die("")
	}
	abort.Job(abort.StatusSignal+int(sig), "", fmt.Sprintf("%s on rank %d", unix.SignalName(sig), abort.Rank()))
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

// Goroutines returns the stack of every goroutine, as a panic prints it.
func Goroutines() string {
	for size := 1 << 16; ; size *= 4 {
		buf := make([]byte, size)
		if n := runtime.Stack(buf, true); n < size {
			return string(buf[:n])
		}
	}
}
