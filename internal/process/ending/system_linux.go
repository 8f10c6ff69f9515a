package ending

import "golang.org/x/sys/unix"

func threadID() int { return unix.Gettid() }

func bytesInPipe(fd int) (uint32, error) { return unix.IoctlGetUint32(fd, unix.TIOCINQ) }
