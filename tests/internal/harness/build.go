package harness

import "os"

// buildCommand puts one of the module's commands into Binaries. Unlike go build, go run keeps what it has
// linked in Go's cache, so only the first subject pays for that. The flags keep the symbols, as go build does.
func buildCommand(name string, env ...string) ([]byte, error) {
	Must(os.MkdirAll(Binaries, 0o777))
	return Command(".", env, "go", "run", "-ldflags=-s=false -w=false", "-exec=cp", Module+"/cmd/"+name, Binaries+"/"+name).CombinedOutput()
}
