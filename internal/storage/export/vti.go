package export

import (
	"encoding/binary"
	"errors"
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

const (
	vtiStart = `<?xml version="1.0" encoding="UTF-8"?>
<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">
  <ImageData WholeExtent="%[1]s" Origin="0 0 0" Spacing="1 1 1">
    <Piece Extent="%[1]s">
      <PointData Scalars="%[2]s">
        <DataArray type="%[3]s" Name="%[2]s" NumberOfComponents="%[4]d" format="appended" offset="0"/>
      </PointData>
    </Piece>
  </ImageData>
  <AppendedData encoding="raw">
_`
	vtiEnd = "\n  </AppendedData>\n</VTKFile>\n"
)

// vti is VTK's XML image, with a point for each element. VTK's x varies fastest, so it is the Block's last axis.
func vti(item checkpointfile.Item) (before, after []byte, err error) {
	last := []int{0, 0, 0}
	switch {
	case item.Element.Code == checkpointfile.RecordCode:
		return nil, nil, fmt.Errorf("a .vti holds scalars, and its elements are of type %s; use .npy", Printable(item.Element.String()))
	case item.Shape == nil:
		return nil, nil, errors.New("a .vti holds a Block, and it is none; use .npy")
	case len(item.Shape) > len(last):
		return nil, nil, fmt.Errorf("a .vti has up to %d dimensions, and it has %d; use .npy", len(last), len(item.Shape))
	case item.Length == 0 || slices.Max(item.Shape) > math.MaxInt32:
		return nil, nil, fmt.Errorf("a .vti has 1 to %d points along an axis, and its shape is %v; use .npy", math.MaxInt32, item.Shape)
	}
	for axis, extent := range item.Shape {
		last[len(item.Shape)-1-axis] = extent - 1
	}
	extent := fmt.Sprintf("0 %d 0 %d 0 %d", last[0], last[1], last[2])
	goType, components := item.Element.String(), 1
	if strings.HasPrefix(goType, "complex") {
		components = 2
	}
	before = fmt.Appendf(nil, vtiStart, extent, html.EscapeString(Printable(item.Name)), scalars[goType].vtk, components)
	return binary.LittleEndian.AppendUint64(before, uint64(item.Bytes())), []byte(vtiEnd), nil
}
