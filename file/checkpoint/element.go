package checkpoint

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/storage/item"
)

func elementOf(spec *item.Spec) checkpointfile.Element {
	switch {
	case spec.Form == item.Encoded:
		return checkpointfile.Element{Code: checkpointfile.EncodedCode, Bytes: 1, Text: spec.GoType.String()}
	case spec.Form == item.PerRank:
		return checkpointfile.Element{Code: checkpointfile.PerRankCode, Bytes: 1, Text: spec.GoType.String()}
	case spec.Type.IsRecord() && !spec.Type.Refused():
		lines := appendFields([]string{spec.GoType.String()}, "", spec.GoType, 0)
		return checkpointfile.Element{Code: checkpointfile.RecordCode, Bytes: int64(spec.Type.Size()), Text: strings.Join(lines, "\n")}
	}
	return checkpointfile.Element{Code: spec.Type.Code(), Bytes: int64(spec.Type.Size())}
}

// storedKinds gives the kinds of no fixed size the kind as which they are stored.
var storedKinds = map[reflect.Kind]reflect.Kind{reflect.Int: reflect.Int64, reflect.Uint: reflect.Uint64, reflect.Uintptr: reflect.Uint64}

// appendFields describes each scalar within a type by its path, kind and offset. The path has the fields'
// names, because two fields of one type that have changed places would otherwise be misread.
func appendFields(lines []string, path string, goType reflect.Type, offset uintptr) []string {
	for ; goType.Kind() == reflect.Array; goType = goType.Elem() {
		path += fmt.Sprintf("[%d]", goType.Len())
	}
	kind := cmp.Or(storedKinds[goType.Kind()], goType.Kind())
	if kind != reflect.Struct {
		return append(lines, fmt.Sprintf("%s %v at %d", path, kind, offset))
	}
	for field := range goType.Fields() {
		lines = appendFields(lines, path+"."+field.Name, field.Type, offset+field.Offset)
	}
	return lines
}
