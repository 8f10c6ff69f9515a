//go:build !linux

package ending

// Ranks need Linux. The mpiguard command also runs elsewhere, and imports this package only through errhandler.

func threadID() int { panic("mpiguard: ranks need Linux") }

func bytesInPipe(int) (uint32, error) { panic("mpiguard: ranks need Linux") }
