package checkpoint

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

// Lustre gives a new file one stripe, and so one server, unless the site or the program asks for more. This file
// asks as its llapi_layout_file_open does, with the numbers of its lustre_user.h. It has never run on Lustre.

const (
	lustreMagic = 0x0BD00BD0 // LL_SUPER_MAGIC
	// delayLayout is O_LOV_DELAY_CREATE, which makes a file that has no layout yet.
	delayLayout     = unix.O_NOCTTY | unix.O_ASYNC
	layoutAttribute = "lustre.lov"
	maxStripes      = 2000 // LOV_MAX_STRIPE_COUNT. Lustre lowers a count to the servers that it has.
	// bytesPerStripe is the least that is worth a further server.
	bytesPerStripe = 256 << 20
)

// lustreLayout is struct lov_user_md_v1, in the host's byte order.
type lustreLayout struct {
	Magic, Pattern    uint32
	Object            [2]uint64
	StripeBytes       uint32
	Stripes, FirstOne uint16
}

func encodeLustreLayout(stripes int) []byte {
	const version1, roundRobin, anyServer = 0x0BD10BD0, 1, 0xffff
	data, _ := binary.Append(nil, binary.NativeEndian,
		lustreLayout{Magic: version1, Pattern: roundRobin, StripeBytes: checkpointfile.StripeBytes, Stripes: uint16(stripes), FirstOne: anyServer})
	return data
}

// stripesFor returns the stripes that were asked for, or else as many as suit the file. That is zero if it is too small to gain from several.
func stripesFor(wanted int, fileBytes int64, ranks int) int {
	suited := int(min(fileBytes/bytesPerStripe, int64(ranks), maxStripes))
	if suited < 2 {
		suited = 0
	}
	return cmp.Or(wanted, suited)
}

var stripesWarning sync.Once

// createStriped makes a file that must not be there yet.
func createStriped(name string, mode fs.FileMode, stripes int) (*os.File, error) {
	flags := writeFlags(name)
	if stripes == 0 || !isOnFileSystem(name, lustreMagic) {
		return os.OpenFile(name, flags|os.O_CREATE|os.O_EXCL, mode)
	}
	bare, err := os.OpenFile(name, flags|os.O_CREATE|os.O_EXCL|delayLayout, mode)
	if err != nil {
		return nil, err
	}
	if err := unix.Fsetxattr(int(bare.Fd()), layoutAttribute, encodeLustreLayout(stripes), 0); err != nil {
		stripesWarning.Do(func() {
			report.Warn(fmt.Sprintf("Lustre has refused %d stripes for %q, which gets its folder's layout: %v", stripes, name, err))
		})
	}
	_ = bare.Close()
	return os.OpenFile(name, flags|unix.O_NOFOLLOW, 0) // This gives it the folder's layout if it has none.
}
